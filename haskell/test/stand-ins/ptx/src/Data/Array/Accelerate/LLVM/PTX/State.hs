module Data.Array.Accelerate.LLVM.PTX.State (createTarget) where

import Data.Array.Accelerate.Array.Remote.Table (new)
import Data.Array.Accelerate.LLVM.PTX.Target
import Data.IORef
import Foreign.C (newCString)

createTarget :: Int -> String -> Int -> IO PTX
createTarget ordinal model bytes = do
  name <- newCString ("[" ++ show ordinal ++ "] " ++ model)
  left <- newIORef bytes
  PTX name left <$> newIORef (pure ()) <*> new (\block -> atomicModifyIORef' left (\before -> (before + block, ())))
