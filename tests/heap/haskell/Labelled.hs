{-# LANGUAGE MagicHash #-}
{-# LANGUAGE UnliftedFFITypes #-}

-- | Gives one green thread a label, as withLabel does, while another has none.
module Labelled (main, allocate) where

import Control.Concurrent
import Data.Word (Word32, Word64)
import Foreign.C
import Foreign.Ptr (Ptr)
import GHC.Conc (ThreadId (..))
import GHC.Exts (ThreadId#)

foreign import ccall unsafe "rts_getThreadId" threadNumber :: ThreadId# -> IO CInt

foreign import ccall unsafe "accmon_label" internLabel :: CString -> IO Word32

foreign import ccall unsafe "accmon_task_label" labelTask :: Word64 -> Word32 -> Word32 -> IO Word64

foreign import ccall unsafe "accmon_local_memory_alloc" report :: Ptr () -> CLong -> IO ()

foreign import ccall safe "patient_malloc" safeMalloc :: CSize -> IO (Ptr ())

foreign import ccall unsafe "plain_malloc" unsafeMalloc :: CSize -> IO (Ptr ())

allocate :: CSize -> IO ()
allocate size = safeMalloc size >> unsafeMalloc (2 * size) >> pure ()
{-# NOINLINE allocate #-}

main :: IO ()
main = do
  ThreadId self <- myThreadId
  task <- fromIntegral <$> threadNumber self
  label <- withCString "index" internLabel
  _ <- labelTask task label 0
  allocate 100000
  done <- newEmptyMVar
  _ <- forkIO (safeMalloc 70000 >>= putMVar done)
  block <- takeMVar done
  report block 70000
