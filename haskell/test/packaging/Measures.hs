module Main (main) where

import Accelerate.Monitor
import Foreign

main :: IO ()
main = measure localPool (recordAlloc localPool nullPtr 4321) >>= print . snd
