-- | Foreign pointers that report their own free, just before they make it.
module Accelerate.Monitor.ForeignPtr
  ( mallocTrackedBytes
  , newTrackedForeignPtr
  , newTrackedForeignPtrIO
  ) where

import Accelerate.Monitor.Internal.Flag (hook)
import Accelerate.Monitor.Pool (MemoryPool (..), localPool, recordAlloc, recordFree)
import Control.Exception (mask_)
import Control.Monad (when)
import Foreign
import qualified Foreign.Concurrent as Concurrent
import GHC.Stack (HasCallStack, withFrozenCallStack)

foreign import ccall unsafe "&accmon_hs_finalize" c_finalize :: FinalizerEnvPtr () a

-- | Allocates with @malloc@, in 'localPool'.
mallocTrackedBytes :: HasCallStack => Int -> IO (ForeignPtr a)
mallocTrackedBytes bytes = withFrozenCallStack $ mask_ $ do
  when (bytes < 0) $ ioError (userError ("mallocTrackedBytes: negative size " ++ show bytes))
  -- Even an empty block needs an address of its own.
  ptr <- mallocBytes (max 1 bytes)
  newTrackedForeignPtr localPool finalizerFree ptr bytes

-- | 'newForeignPtr' for a block of so many bytes, which is in the pool until it
-- is finalized. GHC runs such finalizers at exit too, so the block is never
-- reported as live at exit.
newTrackedForeignPtr :: HasCallStack => MemoryPool -> FinalizerPtr a -> Ptr a -> Int -> IO (ForeignPtr a)
newTrackedForeignPtr pool release ptr bytes = withFrozenCallStack $ mask_ $ do
  owner <- newForeignPtr release ptr
  recordAlloc pool ptr bytes
  -- The finalizer that is added last runs first.
  hook (addForeignPtrFinalizerEnv c_finalize (nullPtr `plusPtr` fromIntegral (poolHandle pool)) owner)
  pure owner

-- | 'newTrackedForeignPtr' with a finalizer in Haskell, which GHC does not run at exit.
newTrackedForeignPtrIO :: HasCallStack => MemoryPool -> IO () -> Ptr a -> Int -> IO (ForeignPtr a)
newTrackedForeignPtrIO pool release ptr bytes = withFrozenCallStack $ mask_ $ do
  recordAlloc pool ptr bytes
  Concurrent.newForeignPtr ptr (recordFree pool ptr >> release)
