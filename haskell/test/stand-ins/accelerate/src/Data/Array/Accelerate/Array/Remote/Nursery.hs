module Data.Array.Accelerate.Array.Remote.Nursery (Nursery (..), NRS, new, lookup, insert, cleanup) where

import Control.Concurrent.MVar
import Prelude hiding (lookup)

type NRS block = MVar [(Int, block)]

data Nursery block = Nursery (NRS block) (block -> IO ())

new :: (block -> IO ()) -> IO (Nursery block)
new release = (`Nursery` release) <$> newMVar []

lookup :: Int -> Nursery block -> IO (Maybe block)
lookup size (Nursery spare _) = modifyMVar spare $ \blocks -> pure $ case break ((== size) . fst) blocks of
  (others, (_, block) : rest) -> (others ++ rest, Just block)
  _ -> (blocks, Nothing)

insert :: Int -> block -> Nursery block -> IO ()
insert size block (Nursery spare _) = modifyMVar_ spare (pure . ((size, block) :))

cleanup :: (block -> IO ()) -> NRS block -> IO ()
cleanup release spare = modifyMVar_ spare (\blocks -> [] <$ mapM_ (release . snd) blocks)
