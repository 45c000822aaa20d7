module Labels (tests) where

import Accelerate.Monitor
import Accelerate.Monitor.Profile
import Control.Concurrent
import Control.Exception
import Control.Monad (forM_, replicateM_)
import Data.List (sort)
import Foreign.C (withCString)
import GHC.IO.Encoding (char8, getForeignEncoding, setForeignEncoding)
import GHC.Stack (withFrozenCallStack)
import Support
import Test.Tasty
import Test.Tasty.HUnit

tests :: TestTree
tests =
  testGroup
    "labels"
    [ testCase "scopes nest, and end with an exception" nesting
    , testCase "a scope follows its green thread" greenThreads
    , testCase "a new thread has a scope only if it inherits one" inheriting
    , testCase "blocks know their call site" callSites
    , testCase "any text arrives, whatever the locale" anyText
    ]

nesting :: Assertion
nesting = withCString "nesting" $ \pool -> do
  let alloc n = remote_memory_alloc pool (address n) n
  change <- changeDuring $ do
    withLabel "outer" $ do
      alloc 1
      withLabel "inner" (alloc 2 >> throwIO Overflow) `catch` (@?= Overflow)
      alloc 4
    alloc 8
  labelsIn "nesting" change @?= [("(unlabelled)", 8), ("inner", 2), ("outer", 5)]

greenThreads :: Assertion
greenThreads = withCString "threads" $ \pool -> do
  let threads = [10 .. 59]
      worker n = withLabel (show n) . forM_ [1 .. 100] $ \block ->
        remote_memory_alloc pool (address (1000 * n + block)) n >> yield
  change <- changeDuring (concurrently (map worker threads))
  labelsIn "threads" change @?= [(show n, 100 * fromIntegral n) | n <- threads]

inheriting :: Assertion
inheriting = withCString "inherit" $ \pool -> do
  let alloc n = remote_memory_alloc pool (address n) n
  change <- changeDuring . withLabel "parent" $ do
    heir <- inheritLabel (alloc 1)
    concurrently [heir, alloc 2]
    alloc 4
  labelsIn "inherit" change @?= [("(unlabelled)", 2), ("parent", 5)]

callSites :: Assertion
callSites = do
  pool <- namedPool "sites"
  let wrapper, named :: HasCallStack => Int -> IO ()
      wrapper n = withFrozenCallStack (recordAlloc pool (address n) n)
      named n = recordAlloc pool (address n) n
      start = thisLine
  change <- changeDuring . replicateM_ 2 $ do
    clearPool pool
    recordAlloc pool (address 1) 1
    wrapper 2
    named 3
    withLabel "scope" (recordAllocAs (makeLabel "own") pool (address 4) 4)
    withLabel "scope" $ withCString "sites" $ \name ->
      remote_memory_alloc name (address 5) 5
  let places = [(holderBytes h, holderLabel h, siteLine s - start, siteFunction s) | h <- holdersIn "sites" change, Just s <- [holderSite h]]
      none = "(unlabelled)"
  sort places @?= [(1, none, 3, ""), (2, none, 4, ""), (3, none, -1, "named"), (4, "own", 6, ""), (5, "scope", 7, "")]

anyText :: Assertion
anyText = bracket getForeignEncoding setForeignEncoding $ \_ -> do
  setForeignEncoding char8
  let name = "gpu \955 \128640"
      texts = [("\20013\25991 <b>\n", "\20013\25991 <b>\n"), ("a\0b", "a\9216b"), ("\xD800", "\xFFFD"), ("\xDCFF", "\\xff")]
  pool <- namedPool name
  change <- changeDuring . forM_ (zip [1 ..] texts) $ \(n, (text, _)) -> recordAllocAs (makeLabel text) pool (address n) n
  labelsIn name change @?= sort (zip (map snd texts) [1 ..])
