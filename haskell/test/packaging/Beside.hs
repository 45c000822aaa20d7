-- | Links other.rs too.
module Main (main) where

import Accelerate.Monitor.Profile
import Foreign

foreign import ccall "other_answer" otherAnswer :: IO Int32

main :: IO ()
main = local_memory_alloc nullPtr 8000 >> otherAnswer >>= print
