{-# LANGUAGE GADTs #-}
{-# LANGUAGE RankNTypes #-}
{-# LANGUAGE TypeFamilies #-}
{-# LANGUAGE FlexibleInstances #-}

-- Programs, which only say what arrays are made and used.
module Data.Array.Accelerate.Trafo.Sharing where

import Data.Array.Accelerate.Sugar.Array

data Machine = Machine
  { need :: [Array] -> IO ()
  -- ^ All at once.
  , step :: forall a. IO a -> IO a
  }

newtype Acc a = Acc {runOn :: Machine -> IO a}

use :: a -> Acc a
use = Acc . const . pure

-- A new array, made from others.
from :: [Acc Array] -> Int -> Acc Array
from inputs count = Acc $ \machine -> do
  arrays <- mapM (`runOn` machine) inputs
  step machine $ do
    result <- allocateArray count
    result <$ need machine (arrays ++ [result])

both :: Acc a -> Acc b -> Acc (a, b)
both one other = Acc (\machine -> (,) <$> runOn one machine <*> runOn other machine)

data AfunctionRepr f r t where
  AfunctionReprBody :: Arrays b => AfunctionRepr (Acc b) b ()
  AfunctionReprLam :: AfunctionRepr f r () -> AfunctionRepr (Acc a -> f) (a -> r) ()

class Afunction f where
  type AfunctionR f
  afunctionRepr :: AfunctionRepr f (AfunctionR f) ()

instance Arrays b => Afunction (Acc b) where
  type AfunctionR (Acc b) = b
  afunctionRepr = AfunctionReprBody

instance Afunction f => Afunction (Acc a -> f) where
  type AfunctionR (Acc a -> f) = a -> AfunctionR f
  afunctionRepr = AfunctionReprLam afunctionRepr

applying :: (forall b. Acc b -> b) -> AfunctionRepr f r t -> f -> r
applying runner AfunctionReprBody body = runner body
applying runner (AfunctionReprLam rest) function = applying runner rest . function . use
