{-# LANGUAGE GADTs, MagicHash, TemplateHaskell, TupleSections, UnboxedTuples, UnliftedFFITypes #-}
{-# OPTIONS_GHC -fobject-code -w #-}

-- Takes the place of Accelerate's module, and so of its monitoring.c. It also holds what the
-- wrappers in other modules share, since Accelerate cannot import the monitor's package.
module Data.Array.Accelerate.Debug.Internal.Profile
  ( local_memory_alloc, local_memory_free
  , remote_memory_alloc, remote_memory_free, remote_memory_evict
  , remote_memory_alloc_nursery, remote_memory_free_nursery
  , memcpy_to_remote, memcpy_from_remote, emit_remote_gc

  , AccmonLine, accmonCaller, accmonLineAt
  , AccmonScope, accmonScope, accmonEnter, accmonSwitch
  , accmonDuring, accmonLazily, accmonRunning, accmonOnGpu, accmonSplice, AccmonAsync (..)

  , AccmonTag, accmonNewTag, accmonNamedTag, accmonForced, accmonDied

  , AccmonTable, accmonNewTable, accmonNameTable, accmonTableOf, accmonExclusively
  , accmonWanted, accmonInserted, accmonRemoved, accmonEvicted, accmonExhausted
  , accmonCached, accmonSought, accmonPurged
  ) where

import Control.Concurrent
import Control.Exception
import Data.Array.Accelerate.Type
  (FloatingType (..), IntegralType (..), NumType (..), ScalarType (..), SingleType (..), VectorType (..))
import Data.Hashable (Hashable (..))
import Data.IORef
import Data.Maybe (isJust)
import Data.Word (Word32, Word64)
import Foreign.C (CString)
import GHC.Exts (MutableByteArray#, Ptr (..), RealWorld, ThreadId#, myThreadId#, newByteArray#)
import qualified GHC.Foreign as Foreign
import GHC.IO (IO (..), unIO, unsafeDupablePerformIO, unsafeInterleaveIO, unsafePerformIO)
import GHC.IO.Encoding.Failure (CodingFailureMode (TransliterateCodingFailure))
import GHC.IO.Encoding.UTF8 (mkUTF8)
import GHC.Stack (CallStack, SrcLoc (..), getCallStack)
import qualified Language.Haskell.TH.Syntax as TH
import Prelude
import System.Mem.Weak (Weak, deRefWeak)
import Unsafe.Coerce (unsafeCoerce)

{- HLINT ignore "Use camelCase" -}

-- The hooks that Accelerate declares.

local_memory_alloc :: Ptr a -> Int -> IO ()
local_memory_alloc pointer bytes = withThread (c_localAlloc pointer bytes)

remote_memory_alloc :: CString -> Ptr a -> Int -> IO ()
remote_memory_alloc pool pointer bytes = withThread (c_remoteAlloc pool pointer bytes)

foreign import ccall unsafe "accmon_link_local_alloc" c_localAlloc :: Ptr a -> Int -> ThreadId# -> IO ()
foreign import ccall unsafe "accmon_link_local_free" local_memory_free :: Ptr a -> IO ()
foreign import ccall unsafe "accmon_link_remote_alloc" c_remoteAlloc :: CString -> Ptr a -> Int -> ThreadId# -> IO ()
foreign import ccall unsafe "accmon_link_remote_free" remote_memory_free :: CString -> Ptr a -> IO ()
foreign import ccall unsafe "accmon_link_remote_evict" remote_memory_evict :: CString -> Ptr a -> Int -> IO ()
foreign import ccall unsafe "accmon_link_nursery_alloc" remote_memory_alloc_nursery :: Ptr a -> Int -> IO ()
foreign import ccall unsafe "accmon_link_nursery_free" remote_memory_free_nursery :: Ptr a -> IO ()
foreign import ccall unsafe "accmon_link_copy_to" memcpy_to_remote :: Int -> IO ()
foreign import ccall unsafe "accmon_link_copy_from" memcpy_from_remote :: Int -> IO ()
foreign import ccall unsafe "accmon_link_remote_gc" emit_remote_gc :: IO ()

withThread :: (ThreadId# -> IO a) -> IO a
withThread use = IO $ \before -> case myThreadId# before of
  (# after, thread #) -> unIO (use thread) after
{-# INLINE withThread #-}

-- Scopes: the line and the label that name the arrays which a thread makes.

newtype AccmonLine = AccmonLine Word32

newtype AccmonScope = AccmonScope Word64

-- The innermost call from outside Accelerate. Pure, so that GHC looks a constant stack up once.
accmonCaller :: CallStack -> AccmonLine
accmonCaller stack = case filter isUsers (map snd (getCallStack stack)) of
  place : _ -> accmonLineAt (srcLocFile place) (srcLocStartLine place)
  [] -> AccmonLine 0
  where
    isUsers = differs "Data.Array.Accelerate." . srcLocModule
    -- Cheaper than isPrefixOf, which compares through a dictionary.
    differs :: String -> String -> Bool
    differs (wanted : prefix) (found : rest) = wanted /= found || differs prefix rest
    differs prefix _ = not (null prefix)
{-# NOINLINE accmonCaller #-}

accmonLineAt :: FilePath -> Int -> AccmonLine
accmonLineAt file line = unsafeDupablePerformIO $
  Foreign.withCString (mkUTF8 TransliterateCodingFailure) file (`c_line` fromIntegral line)
{-# NOINLINE accmonLineAt #-}

accmonScope :: IO AccmonScope
accmonScope = withThread c_scope

-- These two return the scope that they replace.
accmonEnter :: AccmonLine -> IO AccmonScope
accmonEnter line = withThread (c_enter line)

accmonSwitch :: AccmonScope -> IO AccmonScope
accmonSwitch scope = withThread (c_switch scope)

-- An exception is passed on by throwTo, which suspends the evaluation instead of becoming its value.
-- So an array that a timeout interrupted can still be forced again.
evaluateIn :: IO AccmonScope -> a -> IO a
evaluateIn open value = attempt
  where
    attempt = either suspend pure =<< mask (\restore -> do
      outer <- open
      try (restore (evaluate value)) <* accmonSwitch outer)
    suspend failure = myThreadId >>= (`throwTo` (failure :: SomeException)) >> attempt
{-# INLINE evaluateIn #-}

accmonLazily :: AccmonScope -> a -> a
accmonLazily scope value = unsafePerformIO (evaluateIn (accmonSwitch scope) value)
{-# NOINLINE accmonLazily #-}

accmonRunning :: AccmonLine -> a -> a
accmonRunning line value = unsafePerformIO (evaluateIn (accmonEnter line) value)
{-# NOINLINE accmonRunning #-}

-- As a value, which can be suspended, since the caller may be in unsafePerformIO.
accmonDuring :: IO AccmonScope -> IO a -> IO a
accmonDuring open action = fst <$> (evaluateIn open =<< unsafeInterleaveIO ((,()) <$> action))

-- For an action on a bound thread, whose kernels and copies get the scope's label too.
accmonOnGpu :: AccmonScope -> IO a -> IO a
accmonOnGpu (AccmonScope 0) action = action
accmonOnGpu scope action =
  accmonDuring (accmonSwitch scope) (bracket (c_threadLabel =<< c_labelOf scope) c_threadLabel (const action))

-- From an expression that runs an action, to one that runs it in the scope of the splice's line.
accmonSplice :: TH.Q TH.Exp -> TH.Q TH.Exp
accmonSplice runner = do
  place <- TH.location
  let (file, line) = (TH.loc_filename place, fst (TH.loc_start place))
  [| $runner . accmonDuring (accmonEnter (accmonLineAt file line)) |]

-- Functions of any number of arrays that end in starting a thread.
class AccmonAsync f where
  accmonStarting :: AccmonLine -> f -> f

instance AccmonAsync (IO a) where
  accmonStarting line = accmonDuring (accmonEnter line)

instance AccmonAsync b => AccmonAsync (a -> b) where
  accmonStarting line function = function `seq` (accmonStarting line . function)

foreign import ccall unsafe "accmon_link_line" c_line :: CString -> Word32 -> IO AccmonLine
foreign import ccall unsafe "accmon_link_scope" c_scope :: ThreadId# -> IO AccmonScope
foreign import ccall unsafe "accmon_link_enter" c_enter :: AccmonLine -> ThreadId# -> IO AccmonScope
foreign import ccall unsafe "accmon_link_switch" c_switch :: AccmonScope -> ThreadId# -> IO AccmonScope
foreign import ccall unsafe "accmon_link_label_of" c_labelOf :: AccmonScope -> IO Word64
foreign import ccall unsafe "accmon_link_thread_label" c_threadLabel :: Word64 -> IO Word64

-- Arrays.

-- Takes the place of an array's Unique, so that the array carries its own name: its key, and
-- profile.c's `struct tag`.
data AccmonTag = AccmonTag !Int Tag#

type Tag# = MutableByteArray# RealWorld

instance Eq AccmonTag where
  AccmonTag one _ == AccmonTag other _ = one == other

instance Hashable AccmonTag where
  hash (AccmonTag key _) = key
  hashWithSalt salt = hashWithSalt salt . hash

-- An array whose memory came from outside Accelerate has no name until it goes to a device.
accmonNewTag :: IO AccmonTag
accmonNewTag = IO $ \before -> case newByteArray# 24# before of
  (# after, tag #) -> unIO ((`AccmonTag` tag) <$> c_newTag tag) after
{-# INLINE accmonNewTag #-}

accmonNamedTag :: Maybe (ScalarType t) -> Int -> IO AccmonTag
accmonNamedTag element count = do
  named@(AccmonTag _ tag) <- accmonNewTag
  named <$ withThread (c_name tag text width count)
  where
    (text, width) = case element of
      Just (SingleScalarType single) -> (elementName single, 0)
      Just (VectorScalarType (VectorType lanes single)) -> (elementName single, lanes)
      Nothing -> (Ptr "Array"#, 0)
{-# INLINE accmonNamedTag #-}

-- Host memory is reported if and when it is forced, which may even be after its array has died.
accmonForced :: AccmonTag -> Int -> IO ()
accmonForced (AccmonTag _ tag) = c_forced tag

accmonDied :: AccmonTag -> IO ()
accmonDied (AccmonTag _ tag) = c_died tag

elementName :: SingleType t -> CString
elementName (NumSingleType (FloatingNumType floating)) = case floating of
  TypeHalf -> Ptr "Half"#
  TypeFloat -> Ptr "Float"#
  TypeDouble -> Ptr "Double"#
  _ -> Ptr "Floating"#
elementName (NumSingleType (IntegralNumType integral)) = case integral of
  TypeInt -> Ptr "Int"#
  TypeInt8 -> Ptr "Int8"#
  TypeInt16 -> Ptr "Int16"#
  TypeInt32 -> Ptr "Int32"#
  TypeInt64 -> Ptr "Int64"#
  TypeWord -> Ptr "Word"#
  TypeWord8 -> Ptr "Word8"#
  TypeWord16 -> Ptr "Word16"#
  TypeWord32 -> Ptr "Word32"#
  TypeWord64 -> Ptr "Word64"#
  _ -> Ptr "Integral"#

foreign import ccall unsafe "accmon_link_new_tag" c_newTag :: Tag# -> IO Int
foreign import ccall unsafe "accmon_link_name" c_name :: Tag# -> CString -> Int -> Int -> ThreadId# -> IO ()
foreign import ccall unsafe "accmon_link_forced" c_forced :: Tag# -> Int -> IO ()
foreign import ccall unsafe "accmon_link_died" c_died :: Tag# -> IO ()

-- Memory tables, which are known by the MVar of their nursery.

-- The runtime's number for it, and a lock that keeps the nursery and its pool in step.
data AccmonTable = AccmonTable !Word32 !(MVar ())

tables :: IORef [(Weak (MVar ()), AccmonTable)]
tables = unsafePerformIO (newIORef [])
{-# NOINLINE tables #-}

-- Only to be compared.
untyped :: MVar a -> MVar ()
untyped = unsafeCoerce

accmonNewTable :: MVar a -> IO ()
accmonNewTable nursery = do
  number <- withThread c_newTable
  lock <- newMVar ()
  let change edit = atomicModifyIORef' tables (\known -> let new = edit known in length new `seq` (new, ()))
      isOther (_, AccmonTable _ other) = other /= lock
  weak <- mkWeakMVar (untyped nursery) (c_dropTable number >> change (filter isOther))
  change ((weak, AccmonTable number lock) :)

-- Names the table that this thread has just made.
accmonNameTable :: CString -> IO ()
accmonNameTable name = withThread (c_nameTable name)

-- Number 0, which the runtime ignores, once the nursery is being finalized.
accmonTableOf :: MVar a -> IO AccmonTable
accmonTableOf nursery = search =<< readIORef tables
  where
    search [] = AccmonTable 0 <$> newMVar ()
    search ((weak, table) : rest) = do
      known <- deRefWeak weak
      if known == Just (untyped nursery) then pure table else search rest

accmonExclusively :: MVar a -> (AccmonTable -> IO b) -> IO b
accmonExclusively nursery action = do
  table@(AccmonTable _ lock) <- accmonTableOf nursery
  withMVarMasked lock (\() -> action table)

accmonWanted :: SingleType t -> AccmonTag -> AccmonTable -> IO ()
accmonWanted element (AccmonTag _ tag) (AccmonTable number _) = withThread (c_want number tag (elementName element))

accmonInserted :: AccmonTag -> Int -> AccmonTable -> IO ()
accmonInserted (AccmonTag _ tag) bytes (AccmonTable number _) = c_insert number tag bytes

accmonRemoved, accmonEvicted :: AccmonTag -> AccmonTable -> IO ()
accmonRemoved (AccmonTag key _) (AccmonTable number _) = c_remove number key False
accmonEvicted (AccmonTag key _) (AccmonTable number _) = c_remove number key True

accmonCached :: Int -> AccmonTable -> IO ()
accmonCached bytes (AccmonTable number _) = c_cached number bytes

accmonSought :: Int -> Maybe block -> AccmonTable -> IO ()
accmonSought bytes found (AccmonTable number _) = withThread (c_sought number bytes (isJust found))

accmonPurged, accmonExhausted :: AccmonTable -> IO ()
accmonPurged (AccmonTable number _) = c_purged number
accmonExhausted (AccmonTable number _) = c_exhausted number

foreign import ccall unsafe "accmon_link_new_table" c_newTable :: ThreadId# -> IO Word32
foreign import ccall unsafe "accmon_link_name_table" c_nameTable :: CString -> ThreadId# -> IO ()
foreign import ccall unsafe "accmon_link_drop_table" c_dropTable :: Word32 -> IO ()
foreign import ccall unsafe "accmon_link_want" c_want :: Word32 -> Tag# -> CString -> ThreadId# -> IO ()
foreign import ccall unsafe "accmon_link_insert" c_insert :: Word32 -> Tag# -> Int -> IO ()
foreign import ccall unsafe "accmon_link_remove" c_remove :: Word32 -> Int -> Bool -> IO ()
foreign import ccall unsafe "accmon_link_cached" c_cached :: Word32 -> Int -> IO ()
foreign import ccall unsafe "accmon_link_sought" c_sought :: Word32 -> Int -> Bool -> ThreadId# -> IO ()
foreign import ccall unsafe "accmon_link_purged" c_purged :: Word32 -> IO ()
foreign import ccall safe "accmon_link_exhausted" c_exhausted :: Word32 -> IO ()
