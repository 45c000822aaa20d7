{-# LANGUAGE TypeFamilies #-}

module Data.Array.Accelerate.LLVM.PTX.Target (PTX (..), OnDevice (..)) where

import Control.Monad (ap)
import Control.Monad.IO.Class (MonadIO (..))
import Data.Array.Accelerate.Array.Remote.Table
import Data.Array.Accelerate.Debug.Internal (remote_memory_alloc)
import Data.IORef
import Foreign (nullPtr)
import Foreign.C (CString)

-- A block is just its size.
data PTX = PTX {ptxDeviceName :: CString, freeBytes :: IORef Int, onCopy :: IORef (IO ()), table :: MemoryTable Int}

newtype OnDevice a = OnDevice {onDevice :: PTX -> IO a}

instance Functor OnDevice where
  fmap function (OnDevice action) = OnDevice (fmap function . action)

instance Applicative OnDevice where
  pure = liftIO . pure
  (<*>) = ap

instance Monad OnDevice where
  action >>= next = OnDevice (\target -> onDevice action target >>= (`onDevice` target) . next)

instance MonadIO OnDevice where
  liftIO = OnDevice . const

instance RemoteMemory OnDevice where
  type RemotePtr OnDevice = Int
  mallocRemote bytes = OnDevice $ \target -> do
    fits <- atomicModifyIORef' (freeBytes target) (\left -> if bytes <= left then (left - bytes, True) else (left, False))
    if fits then Just bytes <$ remote_memory_alloc (ptxDeviceName target) nullPtr bytes else pure Nothing
