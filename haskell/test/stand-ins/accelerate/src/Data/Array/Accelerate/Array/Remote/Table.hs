{-# LANGUAGE AllowAmbiguousTypes #-}
{-# LANGUAGE ScopedTypeVariables #-}
{-# LANGUAGE TypeApplications #-}
{-# LANGUAGE TypeFamilies #-}

module Data.Array.Accelerate.Array.Remote.Table
  ( RemoteMemory (..)
  , MemoryTable
  , StableArray
  , stable
  , new
  , residents
  , seize
  , malloc
  , freeStable
  ) where

import Control.Applicative ((<|>))
import Control.Concurrent.MVar
import Control.Concurrent.Unique (Unique)
import Control.Monad (void)
import Control.Monad.IO.Class (MonadIO, liftIO)
import Data.Array.Accelerate.Array.Data (ArrayData)
import Data.Array.Accelerate.Array.Remote.Nursery (Nursery (..))
import qualified Data.Array.Accelerate.Array.Remote.Nursery as Nursery
import Data.Array.Accelerate.Array.Unique (UniqueArray (..))
import Data.Array.Accelerate.Debug.Internal.Profile (emit_remote_gc)
import Data.Array.Accelerate.Lifetime (addFinalizer)
import Data.Array.Accelerate.Type (SingleType)
import Data.List (partition)
import Data.Maybe (isJust)

class MonadIO m => RemoteMemory m where
  type RemotePtr m
  mallocRemote :: Int -> m (Maybe (RemotePtr m))

newtype StableArray = StableArray Unique deriving (Eq)

-- The arrays are oldest first.
data MemoryTable block = MemoryTable (MVar [(StableArray, (Int, block))]) () (Nursery block) ()

stable :: ArrayData e -> StableArray
stable array = StableArray $! uniqueArrayId array

new :: (block -> IO ()) -> IO (MemoryTable block)
new release = (\arrays nursery -> MemoryTable arrays () nursery ()) <$> newMVar [] <*> Nursery.new release

residents :: MemoryTable block -> IO [(StableArray, Int)]
residents (MemoryTable arrays _ _ _) = map (fmap fst) <$> readMVar arrays

-- Stalls every finalizer that needs the table.
seize :: MemoryTable block -> IO ()
seize (MemoryTable arrays _ _ _) = void (takeMVar arrays)

malloc :: RemoteMemory m => MemoryTable (RemotePtr m) -> SingleType e -> ArrayData e -> Int -> m Bool
malloc table@(MemoryTable _ _ nursery@(Nursery spare release) _) element array bytes = do
  let purge = liftIO (emit_remote_gc >> Nursery.cleanup release spare)
      try attempt next = attempt >>= \found -> if isJust found then pure found else (found <|>) <$> next
  block <- try (liftIO (Nursery.lookup bytes nursery)) (try (mallocRemote bytes) (purge >> mallocRemote bytes))
  isJust block <$ mapM_ (\found -> insert table element array found bytes) block

insert :: forall m e. RemoteMemory m => MemoryTable (RemotePtr m) -> SingleType e -> ArrayData e -> RemotePtr m -> Int -> m ()
insert table@(MemoryTable arrays _ _ _) _ array block bytes = liftIO $ do
  let key = stable array
  key `seq` addFinalizer (payload array) (freeStable @m table key)
  modifyMVar_ arrays (pure . (++ [(key, (bytes, block))]))

freeStable :: forall m. RemoteMemory m => MemoryTable (RemotePtr m) -> StableArray -> IO ()
freeStable (MemoryTable arrays _ nursery _) key = modifyMVar_ arrays $ \entries -> do
  let (leaving, staying) = partition ((== key) . fst) entries
  staying <$ mapM_ (\(_, (bytes, block)) -> Nursery.insert bytes block nursery) leaving
