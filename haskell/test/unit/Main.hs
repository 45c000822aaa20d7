module Main (main) where

import qualified Hooks
import qualified Labels
import qualified LeakChecks
import qualified Model
import qualified Scenarios
import System.Environment (getArgs, setEnv)
import Test.Tasty
import qualified Watches

main :: IO ()
main = do
  arguments <- getArgs
  case arguments of
    [argument]
      | argument == Scenarios.fillDeviceArgument -> Scenarios.fillDevice
      | argument == LeakChecks.checkHeapArgument -> LeakChecks.checkHeap
    _ -> do
      -- There is one monitor in a process, so tests take turns.
      setEnv "TASTY_NUM_THREADS" "1"
      defaultMain . localOption (mkTimeout 120000000) $
        testGroup "accelerate-monitor" [Hooks.tests, Labels.tests, Model.tests, Watches.tests, Scenarios.tests, LeakChecks.tests]
