// Back-dated Tracy events.
