//! The demo's work: counting the primes in one block of numbers. Internal to muster.

/// The size of a sieve segment, small enough to stay in a processor's cache.
const SEGMENT_SIZE: u64 = 1 << 17;
/// This limit keeps the table of divisors small whatever the arguments.
const MAX_RANGE_END: u64 = 1 << 48;

/// Returns what the app prints for its arguments `BLOCK WIDTH`: the count of primes from `BLOCK × WIDTH` up to the next
/// block.
pub fn answer(arguments: &[String]) -> Result<u64, &'static str> {
    const USAGE: &str = "usage: primes BLOCK WIDTH, with (BLOCK + 1) x WIDTH below 2^48";
    let [block, width] = arguments else { return Err(USAGE) };
    let (Ok(block), Ok(width)) = (block.parse::<u32>(), width.parse::<u32>()) else { return Err(USAGE) };
    let start = u64::from(block) * u64::from(width);
    Some(start + u64::from(width)).filter(|&end| end < MAX_RANGE_END).map(|end| count(start, end)).ok_or(USAGE)
}

fn count(start: u64, end: u64) -> u64 {
    let is_prime = |n: &u64| (2..=n.isqrt()).all(|divisor| !n.is_multiple_of(divisor));
    let divisors: Vec<u64> = (2..=end.isqrt()).filter(is_prime).collect();
    let segments = (start.max(2)..end).step_by(SEGMENT_SIZE as usize);
    segments.map(|low| count_segment(low, end.min(low + SEGMENT_SIZE), &divisors)).sum()
}

fn count_segment(low: u64, high: u64, divisors: &[u64]) -> u64 {
    let mut prime = vec![true; (high - low) as usize];
    for &divisor in divisors {
        let first = (divisor * divisor).max(low.next_multiple_of(divisor));
        for multiple in (first..high).step_by(divisor as usize) {
            prime[(multiple - low) as usize] = false;
        }
    }
    prime.iter().filter(|&&prime| prime).count() as u64
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn blocks_add_up_to_the_known_counts() {
        let below = |blocks: u32, width: u32| -> u64 {
            (0..blocks).map(|block| answer(&[block.to_string(), width.to_string()]).unwrap()).sum()
        };
        assert_eq!(below(10, 1), 4);
        assert_eq!(below(4, 250_000), 78_498);
    }
}
