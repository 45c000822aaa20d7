-- | Random calls, against a map.
module Model (tests) where

import Accelerate.Monitor
import Control.Monad (foldM_, forM_)
import Data.Int (Int64)
import qualified Data.Map.Strict as Map
import Hedgehog (Gen)
import qualified Hedgehog.Gen as Gen
import Hedgehog.Internal.Gen (evalGen)
import qualified Hedgehog.Internal.Seed as Seed
import Hedgehog.Internal.Tree (treeValue)
import qualified Hedgehog.Range as Range
import Support
import Test.Tasty
import Test.Tasty.HUnit

data Call = Alloc Int Int String | Free Int | Evict Int | Clear | ResetPeak deriving (Show)

data Model = Model {blocks :: Map.Map Int (String, Int64), peak :: Int64, total :: Int64}

calls :: Gen [Call]
calls =
  Gen.list (Range.constant 0 100) . Gen.frequency $
    [ (20, Alloc <$> place <*> Gen.int (Range.exponential 0 (2 ^ (40 :: Int))) <*> name)
    , (10, Free <$> place)
    , (5, Evict <$> place)
    , (1, pure Clear)
    , (1, pure ResetPeak)
    ]
  where
    place = Gen.int (Range.constant 0 15)
    name = Gen.choice [Gen.element ["a", "b"], Gen.string (Range.constant 1 8) (Gen.filter (/= '\0') Gen.unicode)]

live :: Model -> Int64
live = sum . fmap snd . blocks

step :: Model -> Call -> Model
step model call = raised $ case call of
  Alloc place bytes name ->
    model {blocks = Map.insert place (name, fromIntegral bytes) (blocks model), total = total model + fromIntegral bytes}
  Free place -> model {blocks = Map.delete place (blocks model)}
  Evict place -> step model (Free place)
  Clear -> model {blocks = Map.empty}
  ResetPeak -> model {peak = 0}
  where
    raised next = next {peak = max (peak next) (live next)}

perform :: MemoryPool -> Call -> IO ()
perform pool call = case call of
  Alloc place bytes name -> recordAllocAs (makeLabel name) pool (address place) bytes
  Free place -> recordFree pool (address place)
  Evict place -> recordEviction CopiedBack pool (address place) 1
  Clear -> clearPool pool
  ResetPeak -> resetPeak pool

tests :: TestTree
tests = testCase "a pool agrees with a model" . forM_ [1 .. 100] $ \seed -> do
  script <- maybe (assertFailure "no input") (pure . treeValue) (evalGen 99 (Seed.from seed) calls)
  let name = "model " ++ show seed
      context = "seed " ++ show seed ++ ": " ++ show script
  pool <- namedPool name
  let check model call = do
        perform pool call
        let next = step model call
        stats <- poolStats pool
        assertEqual context
          (live next, length (blocks next), peak next, total next)
          (liveBytes stats, fromIntegral (liveBlocks stats), peakBytes stats, totalBytes stats)
        pure next
      empty = Model Map.empty 0 0
  change <- changeDuring (foldM_ check empty script)
  assertEqual context (Map.toList (Map.fromListWith (+) (Map.elems (blocks (foldl step empty script))))) (labelsIn name change)
