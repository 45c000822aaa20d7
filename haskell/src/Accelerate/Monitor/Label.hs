-- | Saying whose a block is.
module Accelerate.Monitor.Label
  ( Label (..)
  , makeLabel
  , unlabelled
  , withKey
  , withLabel
  , inheritLabel
  ) where

import Accelerate.Monitor.Internal.Flag (hookOr, hooksEnabled)
import Accelerate.Monitor.Internal.Site (siteOf)
import Accelerate.Monitor.Internal.Task (currentTask)
import Accelerate.Monitor.Internal.Text (withUtf8)
import Control.Concurrent (isCurrentThreadBound)
import Control.Exception (bracket, mask_)
import Data.Bits (shiftL, shiftR, (.|.))
import Data.String (IsString (..))
import Data.Word (Word32, Word64)
import Foreign.C (CString)
import GHC.Stack (HasCallStack, callStack)
import System.IO.Unsafe (unsafeDupablePerformIO)

foreign import ccall unsafe "accmon_label" c_label :: CString -> IO Word32
foreign import ccall unsafe "accmon_task_label" c_taskLabel :: Word64 -> Word32 -> Word32 -> IO Word64
foreign import ccall unsafe "accmon_thread_label" c_threadLabel :: Word32 -> Word32 -> IO Word64

-- | The name of an array. Its text is encoded once, so keep a label that you use often.
data Label = Label !Word32 !Word64

instance IsString Label where
  fromString = makeLabel

-- | The first 100,000 labels live as long as the process. A later one that holds
-- nothing may give way once 200,000 exist, so make it where it is used. Tell
-- apart many arrays of one kind by 'withKey'.
makeLabel :: String -> Label
makeLabel text = Label (unsafeDupablePerformIO (intern text)) 0

intern :: String -> IO Word32
intern text = hookOr 0 (withUtf8 text c_label)

-- | Takes its text from the thread's 'withLabel' scope, if there is one.
unlabelled :: Label
unlabelled = Label 0 0

-- | Adds a number other than 0 that identifies one array across evictions.
-- Without it, reports take all blocks with one label for one array.
withKey :: Label -> Word64 -> Label
withKey (Label text _) = Label text

-- | Attributes what this green thread allocates during the action to a label and
-- to this call site, unless a block brings its own. That includes
-- "Accelerate.Monitor.Profile", and so Accelerate. The innermost scope wins.
-- On a bound thread, traced kernels and copies get the label too.
--
-- A lazy value allocates where it is forced, so force it inside:
--
-- > withLabel "weights" (evaluate (run weights))
withLabel :: HasCallStack => String -> IO a -> IO a
withLabel text action
  | hooksEnabled = do
      name <- intern text
      site <- siteOf callStack
      inScope (fromIntegral site `shiftL` 32 .|. fromIntegral name) action
  | otherwise = action
{-# INLINE withLabel #-}

-- | A new thread starts outside any scope. This binds an action to the current one:
--
-- > forkIO =<< inheritLabel worker
inheritLabel :: IO a -> IO (IO a)
inheritLabel action = hookOr action . mask_ $ do
  scope <- swapScope 0
  inScope scope action <$ swapScope scope

-- | A site in the high half and a label in the low half.
type Scope = Word64

inScope :: Scope -> IO a -> IO a
inScope scope action = bracket (swapScope scope) swapScope $ \_ -> do
  -- GPU work is labelled by OS thread, and only a bound thread has one to itself.
  isBound <- isCurrentThreadBound
  if isBound then bracket (swapGpuScope scope) swapGpuScope (const action) else action

swapGpuScope :: Scope -> IO Scope
swapGpuScope scope = hookOr 0 (c_threadLabel (fromIntegral scope) (fromIntegral (scope `shiftR` 32)))

swapScope :: Scope -> IO Scope
swapScope scope = hookOr 0 $ do
  task <- currentTask
  c_taskLabel task (fromIntegral scope) (fromIntegral (scope `shiftR` 32))
