module Control.Concurrent.Unique (Unique, newUnique) where

import Data.Unique (Unique, newUnique)
