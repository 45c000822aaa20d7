{-# LANGUAGE GADTs #-}

module Data.Array.Accelerate.Type where

data IntegralType a
  = TypeInt | TypeInt8 | TypeInt16 | TypeInt32 | TypeInt64
  | TypeWord | TypeWord8 | TypeWord16 | TypeWord32 | TypeWord64

data FloatingType a = TypeHalf | TypeFloat | TypeDouble

data NumType a = IntegralNumType (IntegralType a) | FloatingNumType (FloatingType a)

newtype SingleType a = NumSingleType (NumType a)

data VectorType a = VectorType Int (SingleType a)

data ScalarType a = SingleScalarType (SingleType a) | VectorScalarType (VectorType a)

float :: SingleType Float
float = NumSingleType (FloatingNumType TypeFloat)
