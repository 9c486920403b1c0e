//! How limits, rates, names and keys are written for the scripts.

use std::fmt::Write;
use std::time::Duration;

use anysem::Rate;
use anysem::limiter::fleet::{Limits, Quota, Scope};
use percent_encoding::{NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};

use crate::error::{Error, ErrorKind};

pub(crate) fn encode_limit(limit: usize) -> Result<String, Error> {
    match u32::try_from(limit) {
        Ok(1..) => Ok(limit.to_string()),
        _ => {
            let message = format!("the limit must be from 1 to {}, not {limit}", u32::MAX);
            Err(Error::new(ErrorKind::InvalidInput, message))
        }
    }
}

pub(crate) fn encode_rate(rate: Rate) -> String {
    let nanos = rate.period().as_nanos();
    if rate.is_unpaced() {
        return format!("{} {nanos} unpaced", rate.tokens());
    }
    format!("{} {nanos} {}", rate.tokens(), rate.burst_size())
}

pub(crate) fn describe_rate(setting: &str) -> String {
    let numbers: Vec<f64> = setting.split(' ').flat_map(str::parse).collect();
    match numbers[..] {
        [tokens, nanos, burst] => {
            format!("a rate of {tokens} in {} s (burst {burst})", nanos / 1e9)
        }
        [tokens, nanos] if setting.ends_with(" unpaced") => {
            format!("a rate of {tokens} in {} s (unpaced)", nanos / 1e9)
        }
        _ => format!("the rate {setting:?}"),
    }
}

/// One word that holds no separator, whatever the name. The colon keeps an empty one a word.
pub(crate) fn name(name: &str) -> String {
    format!(":{}", utf8_percent_encode(name, NON_ALPHANUMERIC))
}

pub(crate) fn parse_name(word: &str) -> Option<String> {
    let name = percent_decode_str(word.strip_prefix(':')?).decode_utf8();
    Some(name.ok()?.into_owned())
}

pub(crate) fn scope(scope: Scope) -> String {
    match scope {
        Scope::Limiter => "limiter".to_owned(),
        Scope::Key(key) => format!("{key:x}"),
    }
}

/// "NAME TOKENS ...".
pub(crate) fn tokens(by_name: &[(String, u32)]) -> String {
    let mut text = String::new();
    for (quota, tokens) in by_name {
        let _ = write!(text, "{} {tokens} ", name(quota));
    }
    text
}

pub(crate) fn quota(quota: &Quota) -> String {
    format!("{} {}", name(&quota.name), encode_rate(quota.rate))
}

/// "LIMIT (NAME TOKENS PERIOD BURST)...".
pub(crate) fn limits(limits: &Limits) -> String {
    let limit = limits.limit.map_or("none".to_owned(), |it| it.to_string());
    let quotas = limits.quotas.iter().map(quota);
    quotas.fold(limit, |text, quota| text + " " + &quota)
}

pub(crate) fn parse_limits(text: &str) -> Option<Limits> {
    let words: Vec<&str> = text.split(' ').collect();
    let limit = match words[0] {
        "none" => None,
        number => Some(number.parse().ok()?),
    };
    let quotas = words[1..].chunks(4).map(parse_quota);
    let quotas = quotas.collect::<Option<_>>()?;
    Some(Limits { limit, quotas })
}

fn parse_quota(words: &[&str]) -> Option<Quota> {
    let &[name, tokens, nanos, burst] = words else {
        return None;
    };
    let nanos: u128 = nanos.parse().ok()?;
    let seconds = u64::try_from(nanos / 1_000_000_000).ok()?;
    let period = Duration::new(seconds, (nanos % 1_000_000_000) as u32);
    let rate = Rate::try_per(tokens.parse().ok()?, period).ok()?;
    let rate = match burst {
        "unpaced" => rate.unpaced(),
        size => rate.try_burst(size.parse().ok()?).ok()?,
    };
    let name = parse_name(name)?;
    Some(Quota { name, rate })
}

/// Puts a stored setting into words.
pub(crate) fn describe_limits(setting: &str) -> String {
    let Some(Limits { limit, quotas }) = parse_limits(setting) else {
        return format!("the limits {setting:?}");
    };
    let limit = limit.map_or("no limit".to_owned(), |it| format!("a limit of {it}"));
    quotas.iter().fold(limit, |text, Quota { name, rate }| {
        format!("{text}, {name:?} at {}", describe_rate(&encode_rate(*rate)))
    })
}
