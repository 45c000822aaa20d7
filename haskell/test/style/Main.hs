-- | Has counters of its own, and imports Tracy's hooks as Accelerate does. It imports no module of ours.
module Main (main) where

import Control.Concurrent (threadDelay)
import Control.Monad (forever, unless)
import Foreign
import Foreign.C
import System.Environment (getArgs)

foreign import ccall unsafe "___tracy_emit_memory_alloc" tracyAlloc :: Ptr a -> CSize -> CInt -> IO ()
foreign import ccall unsafe "___tracy_emit_memory_free" tracyFree :: Ptr a -> CInt -> IO ()
foreign import ccall unsafe "___tracy_emit_memory_alloc_named" tracyAllocIn :: Ptr a -> CSize -> CInt -> CString -> IO ()
foreign import ccall unsafe "___tracy_emit_memory_free_named" tracyFreeIn :: Ptr a -> CInt -> CString -> IO ()
foreign import ccall unsafe "accmon_local_memory_alloc" localAlloc :: Ptr a -> Int64 -> IO ()
foreign import ccall unsafe "own_bytes_allocated_local" ownCounter :: IO Int64
foreign import ccall unsafe "raise" raise :: CInt -> IO CInt

main :: IO ()
main = do
  let at = plusPtr nullPtr
      sigInt = 2
  localAlloc (at 16) 1000
  tracyAlloc (at 32) 20 0
  tracyAlloc (at 48) 7 0
  tracyFree (at 48) 0
  withCString "gpu" $ \gpu -> do
    tracyAllocIn (at 16) 300 0 gpu
    tracyAllocIn (at 32) 9 0 gpu
    tracyFreeIn (at 32) 0 gpu
  print =<< ownCounter
  arguments <- getArgs
  unless (null arguments) $ raise sigInt >> forever (threadDelay 100000)
