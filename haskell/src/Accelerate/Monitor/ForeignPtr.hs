{-# LANGUAGE MagicHash #-}
{-# LANGUAGE UnboxedTuples #-}

-- | Foreign pointers that report their own free, just before they make it.
module Accelerate.Monitor.ForeignPtr
  ( mallocTrackedBytes
  , newTrackedForeignPtr
  , newTrackedForeignPtrIO
  ) where

import Accelerate.Monitor.Internal.Flag (hook, hookOr)
import Accelerate.Monitor.Internal.Watermarks (checkWatermarksOf)
import Accelerate.Monitor.Label (unlabelled)
import Accelerate.Monitor.Pool (MemoryPool (..), allocFrom, localPool, recordFree)
import Control.Exception (mask_)
import Control.Monad (unless, when)
import Foreign
import qualified Foreign.Concurrent as Concurrent
import GHC.Exts (FunPtr (..), Ptr (..), addCFinalizerToWeak#, mkWeakNoFinalizer#, nullAddr#)
import GHC.ForeignPtr (ForeignPtr (..), ForeignPtrContents (..))
import GHC.IO (IO (..))
import GHC.IORef (IORef (..))
import GHC.STRef (STRef (..))
import GHC.Stack (CallStack, HasCallStack, callStack)

foreign import ccall unsafe "&accmon_hs_finalize" c_finalize :: FinalizerEnvPtr () a
foreign import ccall unsafe "accmon_hs_notice_new" c_newNotice :: Word32 -> Ptr a -> IO (Ptr Notice)
foreign import ccall unsafe "accmon_hs_notice_cancel" c_cancelNotice :: Ptr Notice -> IO ()
foreign import ccall unsafe "&accmon_hs_notice_send" c_sendNotice :: FinalizerPtr Notice

-- | Tells a recording that a block has become unreachable.
data Notice

-- | Allocates with @malloc@, in 'localPool'.
mallocTrackedBytes :: HasCallStack => Int -> IO (ForeignPtr a)
mallocTrackedBytes bytes = watched localPool $ do
  when (bytes < 0) $ ioError (userError ("mallocTrackedBytes: negative size " ++ show bytes))
  -- Even an empty block needs an address of its own.
  ptr <- mallocBytes (max 1 bytes)
  track callStack localPool finalizerFree ptr bytes

-- | 'newForeignPtr' for a block of so many bytes, which is in the pool until it
-- is finalized. GHC runs such finalizers at exit too, so the block is never
-- reported as live at exit; a recording still shows whether it was kept until then.
newTrackedForeignPtr :: HasCallStack => MemoryPool -> FinalizerPtr a -> Ptr a -> Int -> IO (ForeignPtr a)
newTrackedForeignPtr pool release ptr bytes = watched pool (track callStack pool release ptr bytes)

track :: CallStack -> MemoryPool -> FinalizerPtr a -> Ptr a -> Int -> IO (ForeignPtr a)
track stack pool release ptr bytes = do
  owner <- newForeignPtr release ptr
  allocFrom stack unlabelled pool ptr bytes
  -- The finalizer that is added last runs first.
  hook (addForeignPtrFinalizerEnv c_finalize (nullPtr `plusPtr` fromIntegral (poolHandle pool)) owner)
  pure owner

-- | 'newTrackedForeignPtr' with a finalizer in Haskell, which GHC does not run at exit.
newTrackedForeignPtrIO :: HasCallStack => MemoryPool -> IO () -> Ptr a -> Int -> IO (ForeignPtr a)
newTrackedForeignPtrIO pool release ptr bytes = watched pool $ do
  allocFrom callStack unlabelled pool ptr bytes
  notice <- hookOr nullPtr (c_newNotice (poolHandle pool) ptr)
  owner <- Concurrent.newForeignPtr ptr (hook (c_cancelNotice notice) >> recordFree pool ptr >> release)
  hook (unless (notice == nullPtr) (whenDead owner c_sendNotice notice))
  pure owner

-- | A watermark's handler runs only once the block has its finalizers, since it may throw.
watched :: MemoryPool -> IO a -> IO a
watched pool make = mask_ make <* checkWatermarksOf (poolHandle pool)

-- | A pointer cannot have finalizers of both kinds, but a second weak pointer to its key can.
whenDead :: ForeignPtr a -> FinalizerPtr b -> Ptr b -> IO ()
whenDead (ForeignPtr _ (PlainForeignPtr (IORef (STRef key)))) (FunPtr finalizer) (Ptr argument) = IO $ \start ->
  case mkWeakNoFinalizer# key () start of
    (# made, weak #) -> case addCFinalizerToWeak# finalizer argument 0# nullAddr# weak made of
      (# end, _ #) -> (# end, () #)
whenDead _ _ _ = pure ()
