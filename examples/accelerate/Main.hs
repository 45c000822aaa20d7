-- | Adds up one number from each of forty batches, and keeps every batch by mistake.
-- Nothing here knows of the monitor. In this folder:
--
-- > accmon init
-- > cabal build
-- > accmon run -- "$(cabal list-bin batches)"
module Main (main) where

import Control.Monad (forM_)
import Data.Array.Accelerate (Vector, Z (..), (:.) (..))
import qualified Data.Array.Accelerate as A
import Data.Array.Accelerate.Interpreter (run)
import Data.IORef (modifyIORef, newIORef, readIORef)

batch :: Int -> Vector Float
batch number = run (A.generate (A.index1 5000) (\index -> A.fromIntegral (A.unindex1 index * A.constant number)))

main :: IO ()
main = do
  total <- newIORef 0
  forM_ [1 .. 40] $ \number -> do
    let values = batch number
    -- The sum is not forced until the end. modifyIORef' would cure that.
    values `seq` modifyIORef total (+ A.indexArray values (Z :. 1))
  print =<< readIORef total
