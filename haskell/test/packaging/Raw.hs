-- | Imports no module of the package.
module Main (main) where

import Foreign

foreign import ccall "&__total_bytes_allocated_local" allocated :: Ptr Int64

foreign import ccall unsafe "accmon_local_memory_alloc" alloc :: Ptr () -> Int64 -> IO ()

main :: IO ()
main = poke allocated 7000 >> alloc nullPtr 1000 >> peek allocated >>= print
