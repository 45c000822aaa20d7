-- | The counting service from Haskell, on the stand-in for NVML. The steps share the one service.
module Main (main) where

import Accelerate.Monitor.Gpu.Counters
import Control.Exception (throwIO, try)
import Control.Monad (forM_)
import Data.List (isInfixOf)
import Test.Tasty (defaultMain)
import Test.Tasty.HUnit

main :: IO ()
main = defaultMain $ testCaseSteps "device counters" $ \step ->
  forM_ steps $ \(name, check) -> step name >> check

steps :: [(String, Assertion)]
steps =
  [ ("listing", listing)
  , ("mistakes", mistakes)
  , ("synchronous reads", synchronous)
  , ("asynchronous reads", asynchronous)
  , ("a deferred start", deferred)
  , ("finalising", finaliseCounting >> listDevices `failsWith` WrongState Exited >> countingState >>= (@?= Exited))
  ]

failureOf :: IO a -> IO MonitorError
failureOf action = try action >>= either pure (const (assertFailure "it succeeded"))

failsWith :: IO a -> CounterProblem -> Assertion
failsWith action problem = failureOf action >>= (@?= Just problem) . counterProblem

listing :: Assertion
listing = do
  listDevices >>= (@?= [Device "cuda0" "Fake 0", Device "cuda1" "Fake 1"])
  counters <- listCounters "cuda0"
  let kind name = [deviceCounterKind it | it <- counters, deviceCounterName it == name]
  concatMap kind ["sm_count", "power_watts", "energy_joules", "memory_used_percent"]
    @?= [Constant 132, Level, Total, Derived]

mistakes :: Assertion
mistakes = do
  unknown <- failureOf (chooseCounters "cuda0" ["sm_count", "x = 2 * wats"])
  counterProblem unknown @?= Just UnknownCounter
  assertBool (show unknown) ("2 * >>>wats" `isInfixOf` errorMessage unknown)
  chooseCounters "cuda0" ["1 +"] `failsWith` BadExpression
  listCounters "cuda9" `failsWith` UnknownDevice
  readCounters 0 `failsWith` WrongState Disabled
  withCounting startCounting `failsWith` WrongState Enabled
  withCounting (throwIO unknown) `failsWith` UnknownCounter
  countingState >>= (@?= Disabled)

synchronous :: Assertion
synchronous = do
  chooseCounters "cuda0" ("half = power_watts / 2" : map show [1 .. 40 :: Int])
  chooseCounters "cuda1" ["temperature_celsius"]
  withCounting $ do
    records <- readCounters maxBound
    map recordReading records
      @?= map Value (125.25 : [1 .. 40]) ++ [Missing "this device or driver does not provide it"]
    [(recordDevice it, recordCounter it, recordTag it) | it <- take 1 records] @?= [("cuda0", "half", maxBound)]
    instances <- readInstances 3
    [(unit, recordTag it, recordReading it) | (unit, it) <- instances] @?= [(Nothing, 3, recordReading it) | it <- records]
    array <- newRecordArray 42
    readCountersInto array 7 >>= (@?= 42)
    recordAt array 40 >>= \it -> (recordTag it, recordReading it) @?= (7, Value 40)
    failureOf (recordAt array 42) >>= (@?= BadArgument) . errorKind
    short <- newRecordArray 1
    readCountersInto short 0 `failsWith` ShortArray
    failureOf (recordAt short 0) >>= (@?= BadArgument) . errorKind

asynchronous :: Assertion
asynchronous = do
  chooseCounters "cuda0" ["power_watts"]
  chooseCounters "cuda1" []
  first <- withCounting (requestRead 0 >> takeRecords 100000 <* mapM_ requestRead [1 .. 600])
  map recordReading first @?= [Value 250.5]
  rest <- takeRecords 0
  map recordTag rest @?= [1 .. 600]
  filter (/= Cancelled) (dropWhile (== Value 250.5) (map recordReading rest)) @?= []

deferred :: Assertion
deferred = do
  chooseCounters "cuda0" ["dram_read_bytes"]
  withCounting $ do
    awaitCounting 10 >>= (@?= False)
    readings <- map recordReading <$> readCounters 0
    readings @?= [NotYet "counting begins when the program starts the GPU's runtime"]
