module Support (address, mebibyte, changeDuring, holdersIn, labelsIn, liveIn, thisLine, concurrently, refusedAs) where

import Accelerate.Monitor
import Control.Concurrent
import Control.Exception
import Control.Monad (forM, (>=>))
import Data.List (sort)
import Foreign
import GHC.Stack
import Test.Tasty.HUnit

address :: Int -> Ptr a
address = plusPtr nullPtr

mebibyte :: Num a => a
mebibyte = 1024 * 1024

changeDuring :: IO () -> IO Snapshot
changeDuring action = diffSnapshots <$> takeSnapshot <*> (action >> takeSnapshot)

holdersIn :: String -> Snapshot -> [Holder]
holdersIn pool = filter ((== pool) . holderPool) . snapshotHolders

labelsIn :: String -> Snapshot -> [(String, Int64)]
labelsIn pool snapshot = sort [(holderLabel holder, holderBytes holder) | holder <- holdersIn pool snapshot]

liveIn :: String -> Snapshot -> Int64
liveIn pool = sum . map liveBytes . filter ((== pool) . poolName) . snapshotPools

thisLine :: HasCallStack => Int
thisLine = sum (map (srcLocStartLine . snd) (take 1 (getCallStack callStack)))

concurrently :: [IO ()] -> IO ()
concurrently actions = do
  results <- forM actions $ \action -> do
    result <- newEmptyMVar
    result <$ forkFinally action (putMVar result)
  mapM_ (takeMVar >=> either throwIO pure) results

refusedAs :: ErrorKind -> IO a -> Assertion
refusedAs kind action = try action >>= either ((@?= kind) . errorKind) (const (assertFailure "it was accepted"))
