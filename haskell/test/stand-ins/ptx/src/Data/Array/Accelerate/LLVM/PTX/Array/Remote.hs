module Data.Array.Accelerate.LLVM.PTX.Array.Remote (upload) where

import Data.Array.Accelerate.Debug.Internal (memcpy_to_remote)
import Data.Array.Accelerate.LLVM.PTX.Target
import Data.IORef (readIORef)

upload :: OnDevice ()
upload = blocking (>> memcpy_to_remote 1)

blocking :: (IO () -> IO a) -> OnDevice a
blocking copy = OnDevice (\target -> copy =<< readIORef (onCopy target))
