//! An inclusive range of decimal numbers. It counts in whole units of its last digit, so no value has a rounding error.

const MAX_DIGITS: u32 = 30;
const NOT_A_RANGE: &str = "is not a range of numbers; write FIRST..LAST or FIRST..LAST..STEP, or put the value in double \
    quotes";
const TOO_MANY_DIGITS: &str = "has a number of over 30 digits; list the values";

pub(in crate::operations::submit) struct NumberRange {
    first: i128,
    step: i128,
    /// The number of values, or `u64::MAX` if there are more.
    pub(super) count: u64,
    /// Each value has this many digits after its point, and at least `whole_digits` before it.
    decimals: u32,
    whole_digits: usize,
}

/// The number `units / 10^decimals`.
#[derive(Clone, Copy)]
struct Decimal {
    units: i128,
    decimals: i32,
    /// The number of digits before the point, if they start with a padding zero.
    padded_to: usize,
}

impl NumberRange {
    /// An error continues a sentence that begins with the text.
    pub(super) fn parse(text: &str) -> Result<NumberRange, &'static str> {
        let (first, rest) = text.split_once("..").ok_or(NOT_A_RANGE)?;
        let (last, step) = match rest.split_once("..").or(rest.split_once(':')) {
            Some((last, step)) => (last, Some(Decimal::parse(step)?)),
            None => (rest, None),
        };
        let first = Decimal::parse(first)?;
        let last = Decimal::parse(last)?;
        if step.is_none() && first.decimals.max(last.decimals) > 0 {
            return Err("has decimals, so it needs a step; write FIRST..LAST..STEP, such as 0..1..0.1");
        }
        let decimals = [first, last].iter().chain(&step).map(|number| number.decimals).fold(0, i32::max);
        let span = last.in_units_of(decimals)? - first.in_units_of(decimals)?;
        let step = step.map_or(Ok(1), |step| step.in_units_of(decimals))?;
        if step == 0 || (step < 0 && span > 0) {
            return Err("never reaches its end; give it a step above 0");
        }
        if span != 0 && step.abs() > span.abs() {
            return Err("has a step that is longer than the range; write FIRST..LAST..STEP, in that order");
        }
        Ok(NumberRange {
            first: first.in_units_of(decimals)?,
            step: step.abs() * span.signum(),
            count: (span.abs() / step.abs() + 1).try_into().unwrap_or(u64::MAX),
            decimals: decimals as u32,
            whole_digits: first.padded_to.max(last.padded_to),
        })
    }

    pub(super) fn get(&self, position: u64) -> String {
        let units = self.first + self.step * i128::from(position);
        let sign = if units < 0 { "-" } else { "" };
        let decimals = self.decimals as usize;
        let mut text = format!("{sign}{:0digits$}", units.abs(), digits = self.whole_digits.max(1) + decimals);
        if decimals > 0 {
            text.insert(text.len() - decimals, '.');
        }
        text
    }
}

impl Decimal {
    fn parse(text: &str) -> Result<Decimal, &'static str> {
        let text = text.trim();
        let (mantissa, exponent) = text.split_once(['e', 'E']).unwrap_or((text, "0"));
        let exponent: i16 = exponent.parse().map_err(|_| NOT_A_RANGE)?;
        let unsigned = mantissa.strip_prefix(['-', '+']).unwrap_or(mantissa);
        let is_digits = |part: &str| !part.is_empty() && part.bytes().all(|byte| byte.is_ascii_digit());
        if !unsigned.splitn(2, '.').all(is_digits) {
            return Err(NOT_A_RANGE);
        }
        let (whole, fraction) = unsigned.split_once('.').unwrap_or((unsigned, ""));
        if whole.len() + fraction.len() > MAX_DIGITS as usize {
            return Err(TOO_MANY_DIGITS);
        }
        Ok(Decimal {
            units: mantissa.replace('.', "").parse().map_err(|_| NOT_A_RANGE)?,
            decimals: fraction.len() as i32 - i32::from(exponent),
            padded_to: if whole.starts_with('0') { whole.len() } else { 0 },
        })
    }

    /// Returns the number as a multiple of `10^-decimals`. It must have no more decimals than that.
    fn in_units_of(self, decimals: i32) -> Result<i128, &'static str> {
        let units = 10_i128.checked_pow(decimals.abs_diff(self.decimals)).and_then(|ten| ten.checked_mul(self.units));
        let fits = |units: &i128| units.unsigned_abs() < 10_u128.pow(MAX_DIGITS) && decimals as u32 <= MAX_DIGITS;
        units.filter(fits).ok_or(TOO_MANY_DIGITS)
    }
}
