-- | Keeps the most recently used arrays on the device, and tells the monitor of every move.
module Residency (Array (..), Access (..), Device, newDevice, resident, evictAll) where

import Accelerate.Monitor
import Accelerate.Monitor.Gpu.Timing
import Control.Monad (when)
import Cuda
import Data.IORef
import Data.List (partition)
import Foreign

data Array = Array {arrayName :: String, arrayBytes :: Int, onHost :: ForeignPtr Float}

data Access = Reads | Writes deriving (Eq, Ord)

data Copy = Copy {copyOf :: Array, onDevice :: Ptr Float, access :: Access}

-- | Its copies are listed newest first.
data Device = Device {pool :: MemoryPool, mostArrays :: Int, copies :: IORef [Copy]}

newDevice :: Int -> IO Device
newDevice arrays = Device <$> namedPool "cuda0" <*> pure arrays <*> newIORef []

-- | The array's address on the device. Making room for it may evict another.
resident :: Device -> Stream -> Access -> Array -> IO (Ptr Float)
resident device stream wanted array = do
  (found, others) <- partition ((== arrayName array) . arrayName . copyOf) <$> readIORef (copies device)
  let (kept, oldest) = splitAt (mostArrays device - 1) others
  mapM_ (evict device stream) oldest
  copy <- case found of
    known : _ -> pure known {access = max wanted (access known)}
    [] -> (\block -> Copy array block wanted) <$> bring device stream array
  writeIORef (copies device) (copy : kept)
  pure (onDevice copy)

bring :: Device -> Stream -> Array -> IO (Ptr Float)
bring device stream array = do
  block <- deviceMalloc (arrayBytes array)
  recordAllocAs (makeLabel (arrayName array)) (pool device) block (arrayBytes array)
  withGpuZone (CudaStream stream) "upload" . withForeignPtr (onHost array) $ \host ->
    upload stream block host (arrayBytes array)
  recordCopyToDevice (arrayBytes array)
  pure block

evict :: Device -> Stream -> Copy -> IO ()
evict device stream (Copy array block used) = do
  synchronise
  when (used == Writes) . withGpuZone (CudaStream stream) "download" . withForeignPtr (onHost array) $ \host ->
    download stream host block (arrayBytes array)
  recordEviction (if used == Writes then CopiedBack else NotCopied) (pool device) block (arrayBytes array)
  deviceFree block

evictAll :: Device -> Stream -> IO ()
evictAll device stream = do
  mapM_ (evict device stream) =<< readIORef (copies device)
  writeIORef (copies device) []
