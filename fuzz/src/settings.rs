//! What a user writes: the input is read as a profile, and as a value of `--inject`, `--device` and
//! `--shard`.

use std::collections::BTreeSet;

use offsim_check::session::{FINDING_STATUS, HostFallback, Judge, Settings};
use offsim_conformance::{Shard, Spec};
use offsim_runtime::device::{AllocationRequest, DeviceError, Pool};
use offsim_sim::{Error, Injection, Options, Platform, Profile, ProfileError, Trigger};

const NAME: &str = "fuzzed.toml";
const DEVICES: usize = 2;

/// Checks one input.
pub fn run(input: &[u8]) {
    let Ok(text) = str::from_utf8(input) else { return };
    match Profile::from_toml(NAME, text) {
        Ok(profile) => {
            check_says_what_the_text_does(&profile, text);
            assert_eq!(Profile::from_toml(NAME, &to_toml(&profile)).as_ref(), Ok(&profile));
            check_makes_a_platform(profile);
        }
        Err(error) => check_refusal(&error, text),
    }
    match text.parse() {
        Ok(injection) => check_injection(injection),
        Err(why) => check_is_one_line(&why),
    }
    check_device(text);
    check_shard(text);
}

/// The numbers between `separator`s, as they are printed.
fn plain_numbers(text: &str, separator: &str) -> Vec<String> {
    text.split(separator).map(|it| it.trim().parse::<u64>().unwrap().to_string()).collect()
}

fn check_device(text: &str) {
    // It would open whatever file the input names.
    if text.starts_with("sim:") && text.contains(['/', '.']) {
        return;
    }
    match text.parse::<Spec>() {
        Ok(ref spec @ Spec::Gpus(ref ids)) => {
            let (driver, ordinals) = text.split_once(':').unwrap();
            let ordinals = plain_numbers(ordinals, ",");
            assert_eq!(spec.to_string(), format!("{driver}:{}", ordinals.join(",")));
            assert_eq!(BTreeSet::from_iter(ordinals).len(), ids.len(), "a GPU is named twice");
        }
        Ok(spec) => assert_eq!(spec.to_string(), text),
        Err(why) => check_is_one_line(&why),
    }
}

fn check_shard(text: &str) {
    match text.parse::<Shard>() {
        Ok(shard) => assert_eq!(shard.to_string(), plain_numbers(text, "/").join("/")),
        Err(why) => check_is_one_line(&why),
    }
}

fn check_is_one_line(message: &str) {
    assert!(!message.is_empty() && !message.contains(char::is_control), "{message:?}");
}

fn check_refusal(error: &ProfileError, text: &str) {
    assert_eq!(error.name, NAME);
    check_is_one_line(&error.message);
    let lines = 1..=text.split('\n').count();
    assert!(error.line.is_none_or(|line| lines.contains(&line)), "{error}");
}

/// Compares with a second reading of the text, in which no key may be passed over.
fn check_says_what_the_text_does(profile: &Profile, text: &str) {
    let fields = serde_json::to_value(profile).unwrap();
    let word = |value: &toml::Value| value.as_str().unwrap().trim().to_lowercase();
    for (key, written) in text.parse::<toml::Table>().expect("a profile is TOML") {
        let field = &fields[&key];
        match (&*key, &written) {
            ("version", _) => {}
            ("description", _) => assert_eq!(field.as_str(), written.as_str()),
            (_, toml::Value::Integer(number)) => assert_eq!(field, number, "{key}"),
            (_, toml::Value::Array(words)) => {
                assert_eq!(*field, words.iter().map(word).collect::<serde_json::Value>());
            }
            _ if field.is_string() => assert_eq!(*field, word(&written), "{key}"),
            _ => {
                let (read, meant) = (field.as_f64().unwrap(), quantity(&word(&written)));
                assert!(meant.is_some_and(|meant| (read - meant).abs() <= 1.0), "{key}: {read}");
            }
        }
    }
}

/// A number with an optional unit, in lower case.
fn quantity(text: &str) -> Option<f64> {
    let number = text.trim_end_matches(char::is_alphabetic);
    let unit = &text[number.len()..];
    let power = unit.chars().next().map_or(Some(0), |prefix| "bkmgtpe".find(prefix))?;
    let base: f64 = if unit.contains('i') { 1024.0 } else { 1000.0 };
    Some(number.trim().parse::<f64>().ok()? * base.powi(power as i32))
}

fn to_toml(profile: &Profile) -> String {
    let serde_json::Value::Object(mut fields) = serde_json::to_value(profile).unwrap() else {
        unreachable!("a profile is a struct")
    };
    fields.remove("name");
    // These values are the same in JSON, but for one character that only TOML escapes.
    let line = |(key, value)| format!("{key} = {value}\n").replace('\x7f', "\\u007f");
    fields.into_iter().map(line).collect()
}

fn check_makes_a_platform(profile: Profile) {
    let options = Options::new([profile.clone()]);
    options.validate().expect("what the parser accepts is valid");
    check_reaches_the_program(&options);
    let platform = match Platform::new(options) {
        Ok(platform) => platform,
        // The address space may have no room for it.
        Err(Error::Setup(why)) => return check_is_one_line(&why),
        Err(error) => panic!("{error}"),
    };
    let device = &platform.devices()[0];
    for pool in [Pool::Device, Pool::Pinned, Pool::Managed] {
        let allocate = |size| device.allocate(AllocationRequest { pool, size, origin: 0 });
        if profile.default_pool(pool).is_none() {
            assert!(matches!(allocate(1), Err(DeviceError::Unsupported(_))));
            continue;
        }
        let capacity = if pool == Pool::Device { profile.capacity } else { profile.host_capacity };
        assert!(matches!(allocate(capacity + 1), Err(DeviceError::OutOfMemory)));
        let block = allocate(1).expect("every pool has room for a byte");
        assert!(block.0.is_multiple_of(profile.alignment));
        device.free(block).unwrap();
    }
    assert_eq!(platform.bytes_in_use(0), 0);
}

fn check_injection(injection: Injection) {
    assert_eq!(injection.to_string().parse(), Ok(injection));
    match injection.trigger {
        Trigger::At(call) | Trigger::From(call) => assert_ne!(call, 0),
        Trigger::Percent(chance) => assert!((1..=100).contains(&chance)),
    }
    let options = Options::new(vec![Profile::cuda(); DEVICES]).inject(injection);
    assert_eq!(options.validate().is_ok(), injection.device.is_none_or(|device| device < DEVICES));
    check_reaches_the_program(&options);
}

/// The options travel in an environment variable.
fn check_reaches_the_program(options: &Options) {
    let (simulation, host_fallback) = (options.clone(), HostFallback::Refuse);
    let value = Settings {
        simulation,
        gpus: Vec::<()>::new(),
        host_fallback,
        wants_timeline: false,
        finding_status: FINDING_STATUS,
        judge: Judge::Process,
        deadline: None,
        folder: "journal".into(),
    }
    .encode();
    assert!(!value.contains('\0'));
    let received = serde_json::from_str::<Settings<Options, ()>>(&value).unwrap().simulation;
    assert_eq!(
        (&received.profiles, &received.injections),
        (&options.profiles, &options.injections)
    );
}
