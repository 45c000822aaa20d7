module Data.Array.Accelerate.LLVM.PTX.Array.Prim (withDevicePtr) where

import Data.Array.Accelerate.Array.Remote.LRU (bring)
import Data.Array.Accelerate.Array.Remote.Table (stable)
import Data.Array.Accelerate.LLVM.PTX.Array.Remote (upload)
import Data.Array.Accelerate.LLVM.PTX.Target
import Data.Array.Accelerate.Sugar.Array (Array (..))
import Data.Array.Accelerate.Type (float)

withDevicePtr :: [Array] -> Array -> (() -> OnDevice a) -> OnDevice a
withDevicePtr inUse (Array count array) use = do
  target <- OnDevice pure
  bring (table target) (map (stable . arrayData) inUse) float array (4 * count)
  use =<< upload
