module Data.Array.Accelerate.LLVM.PTX.Execute.Marshal (getCudaDevicePtr) where

import Control.Concurrent (forkFinally, newEmptyMVar, putMVar, takeMVar)
import Control.Exception (throwIO)
import qualified Data.Array.Accelerate.LLVM.PTX.Array.Prim as Prim
import Data.Array.Accelerate.LLVM.PTX.Target
import Data.Array.Accelerate.Sugar.Array (Array)

-- An array comes to the device on a thread that knows nothing of the run.
getCudaDevicePtr :: [Array] -> Array -> OnDevice ()
getCudaDevicePtr inUse array = OnDevice $ \target -> do
  outcome <- newEmptyMVar
  _ <- forkFinally (onDevice (Prim.withDevicePtr inUse array pure) target) (putMVar outcome)
  takeMVar outcome >>= either throwIO pure
