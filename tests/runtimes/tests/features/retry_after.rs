use std::time::{Duration, SystemTime};

use anysem::retry_after;
use anysem_testkit::secs;
use axum::http::{HeaderMap, HeaderName, HeaderValue};

fn read(headers: &[(&'static str, &[u8])]) -> Option<Duration> {
    let header = |&(name, value)| {
        (
            HeaderName::from_static(name),
            HeaderValue::from_bytes(value).unwrap(),
        )
    };
    retry_after(&HeaderMap::from_iter(headers.iter().map(header)))
}

#[test]
fn every_spelling_of_two_minutes_reads_the_same() {
    for value in [
        "120",
        "000120",
        " 120\t",
        "Sun, 06 Nov 1994 08:51:37 GMT",
        " Sun, 06 Nov 1994 08:51:37 GMT ",
        "Sunday, 06-Nov-94 08:51:37 GMT",
        "Sun Nov  6 08:51:37 1994",
    ] {
        let sent = ("date", &b"Sun, 06 Nov 1994 08:49:37 GMT"[..]);
        let wait = read(&[sent, ("retry-after", value.as_bytes())]);
        assert_eq!(wait, Some(secs(120)), "{value:?}");
    }
}

#[test]
fn without_a_readable_date_header_a_date_counts_from_now() {
    let in_a_day = httpdate::fmt_http_date(SystemTime::now() + secs(86_400));
    let wait = read(&[("date", b"today"), ("retry-after", in_a_day.as_bytes())]).unwrap();
    assert!((secs(80_000)..=secs(86_400)).contains(&wait), "{wait:?}");
    let past = read(&[("retry-after", b"Sun, 06 Nov 1994 08:49:37 GMT")]);
    assert_eq!(past, Some(Duration::ZERO));
}

#[test]
fn what_cannot_be_read_is_none() {
    assert_eq!(read(&[]), None);
    for value in [&b""[..], b"-1", b"+1", b"1.5", b"1 s", b"soon", b"\xff"] {
        assert_eq!(read(&[("retry-after", value)]), None, "{value:?}");
    }
}

#[test]
fn a_huge_number_is_a_long_wait_and_the_longest_of_several_wins() {
    assert_eq!(read(&[("retry-after", &[b'9'; 30])]), Some(Duration::MAX));
    let several = [&b"3"[..], b"soon", b"7", b"5"].map(|value| ("retry-after", value));
    assert_eq!(read(&several), Some(secs(7)));
}
