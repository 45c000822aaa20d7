-- | The leak check's warm-up and tolerance, and what it sees with no hooks.
module LeakChecks (tests, checkHeap, checkHeapArgument) where

import Accelerate.Monitor
import Control.Exception
import Control.Monad (forM_, replicateM_, unless, void, (>=>))
import Data.IORef
import Data.List (isInfixOf)
import Foreign (Int64, free, mallocBytes)
import Support
import System.Environment (getExecutablePath)
import System.Process (readProcess)
import Test.Tasty
import Test.Tasty.HUnit

tests :: TestTree
tests =
  testGroup
    "leak checks"
    [ testCase "a warm-up forgives a first use, and not a leak" warmUp
    , testCase "a tolerance is exact" tolerance
    , testCase "a negative field is refused" . refusedAs BadArgument $
        withLeakCheckUsing defaultLeakCheck {leakToleratedBytes = -1} (pure ())
    , testCase "the C heap counts when it is followed, and with nothing reported there is no pass" heap
    ]

leakedBytes :: IO a -> IO [Int64]
leakedBytes check = either (\(Leaks holders) -> map holderBytes holders) (const []) <$> try check

warmUp :: Assertion
warmUp = do
  pool <- namedPool "warming"
  calls <- newIORef (0 :: Int)
  let keepInFirst count = do
        call <- atomicModifyIORef' calls (\n -> (n + 1, n))
        unless (call >= count) $ recordAlloc pool (address call) 100
      warmed = leakedBytes . withLeakCheckUsing defaultLeakCheck {leakWarmUpRuns = 2}
  warmed (keepInFirst 2) >>= (@?= [])
  warmed (keepInFirst maxBound) >>= (@?= [100])

tolerance :: Assertion
tolerance = do
  pool <- namedPool "tolerant"
  forM_ [(1000, []), (1001, [1001])] $ \(bytes, expected) -> do
    leaks <- leakedBytes . withLeakCheckUsing defaultLeakCheck {leakToleratedBytes = 1000} $ recordAlloc pool (address bytes) bytes
    leaks @?= expected

checkHeapArgument :: String
checkHeapArgument = "--check-heap"

-- | In a process of its own, which calls no hook.
checkHeap :: IO ()
checkHeap = do
  verdict (replicateM_ 1000 (mallocBytes 4096 >>= free))
  verdict (replicateM_ 1000 (void (mallocBytes 4096)))
  where
    verdict action =
      putStrLn =<< (withLeakCheck action >> pure "passed")
        `catches` [Handler (\(Leaks holders) -> pure (unwords (take 1 (map holderPool holders)))), Handler (pure . errorMessage)]

heap :: Assertion
heap = do
  self <- getExecutablePath
  let under setting = lines <$> readProcess "env" ["ACCMON_HEAP=" ++ setting, self, checkHeapArgument] ""
  forM_ ["exact", "sampled"] $ under >=> (@?= ["passed", "malloc"])
  refusals <- under ""
  map ("nothing is being reported" `isInfixOf`) refusals @?= [True, True]
