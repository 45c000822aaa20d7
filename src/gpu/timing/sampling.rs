//! Choosing one launch in N.

/// Picks one of each `one_in` consecutive launches. Its position varies from run to run of them,
/// since a fixed stride would always pick the same kernel of a loop.
#[inline]
pub fn is_chosen(launch: u64, one_in: u32) -> bool {
    let one_in = u64::from(one_in);
    launch % one_in == ((scramble(launch / one_in) >> 32) * one_in) >> 32
}

/// The finaliser of SplitMix64.
fn scramble(mut bits: u64) -> u64 {
    bits = (bits ^ (bits >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    bits = (bits ^ (bits >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
    bits ^ (bits >> 31)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn exactly_one_in_n_is_chosen_and_no_kernel_of_a_loop_is_favoured() {
        for (one_in, kernels) in [(1, 1), (2, 2), (3, 3), (64, 2), (64, 8), (100, 5)] {
            const ROUNDS: u64 = 4000;
            let mut chosen = vec![0; kernels];
            for launch in (0..ROUNDS * u64::from(one_in)).filter(|&n| is_chosen(n, one_in)) {
                chosen[launch as usize % kernels] += 1;
            }
            assert_eq!(chosen.iter().sum::<u64>(), ROUNDS);
            let fair = ROUNDS / kernels as u64;
            assert!(
                chosen.iter().all(|n| n.abs_diff(fair) < fair / 5),
                "{chosen:?}"
            );
        }
    }
}
