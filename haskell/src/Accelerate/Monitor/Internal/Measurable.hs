-- | A measurement that cannot be made throws, since a 0 would pass for a result.
module Accelerate.Monitor.Internal.Measurable (needHooks, measurable) where

import Accelerate.Monitor.Internal.Error (ErrorKind (..), failWith)
import Accelerate.Monitor.Internal.Flag (hooksEnabled)
import Accelerate.Monitor.Pool (MemoryPool (..))
import Control.Monad (unless, when)
import Data.Word (Word32)

needHooks :: IO ()
needHooks = unless hooksEnabled $ failWith Unavailable "nothing is measured, because the cabal flag `hooks` is off"

measurable :: MemoryPool -> IO Word32
measurable pool = do
  needHooks
  when (poolHandle pool == 0) $
    failWith OverLimit ("the pool " ++ show (poolText pool) ++ " is not tracked: there are too many pools, or no memory")
  pure (poolHandle pool)
