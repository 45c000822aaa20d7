-- | Keeps a prepared statement for each query, and prints sqlite's own count of its bytes.
module Statements (main, lookUp, tidy) where

import Control.Monad (forM)
import Data.Int (Int64)
import Database.HDBC
import Database.HDBC.Sqlite3
import System.Environment (getArgs)

foreign import ccall unsafe "sqlite3_memory_used" sqliteBytes :: IO Int64

query :: Int -> String
query n = unwords ["select * from ranked a, ranked b where a.price = b.place +", show n]

lookUp :: Connection -> Int -> IO Statement
lookUp shop n = do
  statement <- prepare shop (query n)
  _ <- execute statement []
  pure statement
{-# NOINLINE lookUp #-}

tidy :: Connection -> Int -> IO ()
tidy shop n = prepare shop (query n) >>= \statement -> execute statement [] >> finish statement
{-# NOINLINE tidy #-}

main :: IO ()
main = do
  [count] <- map read <$> getArgs
  shop <- connectSqlite3 ":memory:"
  runRaw shop "create table goods(price); insert into goods values (1), (2), (3)"
  runRaw shop "create view ranked as select price, rank() over (order by price) place from goods"
  statements <- forM [1 .. count] $ \n -> lookUp shop (n `mod` 2)
  tidy shop 0
  print =<< sqliteBytes
  mapM_ finish statements
