{-# LANGUAGE TemplateHaskell #-}

module Main (main) where

import Accelerate.Monitor
import Foreign
import Language.Haskell.TH

main :: IO ()
main = putStrLn $(stringE . show . snd =<< runIO (measure localPool (recordAlloc localPool nullPtr 4321)))
