{-# LANGUAGE GADTs #-}

module Data.Array.Accelerate.Representation.Type (TupR (..)) where

data TupR leaf a where
  TupRsingle :: leaf a -> TupR leaf a
  TupRpair :: TupR leaf a -> TupR leaf b -> TupR leaf (a, b)
