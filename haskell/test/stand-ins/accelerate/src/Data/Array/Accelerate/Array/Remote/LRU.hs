{-# LANGUAGE AllowAmbiguousTypes #-}
{-# LANGUAGE ScopedTypeVariables #-}
{-# LANGUAGE TypeApplications #-}

module Data.Array.Accelerate.Array.Remote.LRU (bring) where

import Control.Monad (unless)
import Control.Monad.IO.Class (liftIO)
import Data.Array.Accelerate.Array.Data (ArrayData)
import Data.Array.Accelerate.Array.Remote.Table (RemoteMemory (..), StableArray)
import qualified Data.Array.Accelerate.Array.Remote.Table as Basic
import Data.Array.Accelerate.Debug.Internal.Profile (memcpy_from_remote)
import Data.Array.Accelerate.Type (SingleType)

-- Puts an array on the device, evicting any but those in use.
bring :: RemoteMemory m => Basic.MemoryTable (RemotePtr m) -> [StableArray] -> SingleType e -> ArrayData e -> Int -> m ()
bring table inUse element array bytes = do
  isThere <- liftIO (elem (Basic.stable array) . map fst <$> Basic.residents table)
  fits <- if isThere then pure True else Basic.malloc table element array bytes
  unless fits $ do
    hasEvicted <- evictLRU inUse table
    if hasEvicted then bring table inUse element array bytes else error "the device is full"

evictLRU :: forall m. RemoteMemory m => [StableArray] -> Basic.MemoryTable (RemotePtr m) -> m Bool
evictLRU inUse table = liftIO $ do
  idle <- filter ((`notElem` inUse) . fst) <$> Basic.residents table
  case idle of
    [] -> pure False
    -- Dropping an empty array is no eviction.
    (oldest, 0) : _ -> True <$ Basic.freeStable @m table oldest
    (oldest, bytes) : _ -> do
      copyIfNecessary bytes
      True <$ Basic.freeStable @m table oldest
  where
    {-# INLINE copyIfNecessary #-}
    copyIfNecessary = memcpy_from_remote
