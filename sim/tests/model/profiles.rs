//! Profiles as data.

use offsim_sim::{Availability, Error, Options, Platform, PoolKind, Profile, Vendor};

use crate::{cuda_with, peek};

fn parse(text: &str) -> Profile {
    Profile::from_toml("test", text).unwrap()
}

#[test]
fn the_built_in_profiles_read_as_a_users_would() {
    let names: Vec<_> = Profile::built_in_names().collect();
    assert_eq!(names, ["cuda", "cuda-hmm", "hsa", "hsa-apu"]);
    for name in names {
        let mut read = Profile::from_file(format!("profiles/{name}.toml")).unwrap();
        read.name = name.into();
        assert_eq!(Some(read), Profile::built_in(name));
    }
}

#[test]
fn what_is_left_out_is_the_vendors_default() {
    let hsa = parse("vendor = 'hsa'\nunified_memory = 'never'");
    assert_eq!(
        (hsa.alignment, hsa.unified_memory, hsa.pools),
        (4096, Availability::Never, Profile::hsa().pools)
    );
    let cuda = parse("pools = ['device-coarse']");
    assert_eq!(
        (cuda.vendor, cuda.alignment, cuda.pools),
        (Vendor::Cuda, 256, vec![PoolKind::DeviceCoarse])
    );
}

#[test]
fn sizes_are_read_as_people_type_them() {
    for size in [
        "'16GiB'",
        "'16 gib'",
        "' 16 GIB '",
        "'16384 MiB'",
        "'16Gi'",
        "17179869184",
        "17_179_869_184",
        "'17179869184'",
        "0x400000000",
    ] {
        assert_eq!(parse(&format!("capacity = {size}")).capacity, 16 << 30, "{size}");
    }
    assert_eq!(parse("capacity = '1.5 GiB'").capacity, 3 << 29);
    assert_eq!(parse("capacity = '16 GB'").capacity, 16_000_000_000);
    assert_eq!(parse("alignment = '4 KiB'").alignment, 4096);
}

#[test]
fn crlf_and_a_byte_order_mark_change_nothing() {
    let plain = "vendor = 'hsa'\ncapacity = '1 GiB'\n";
    assert_eq!(parse(&format!("\u{feff}{}", plain.replace('\n', "\r\n"))), parse(plain));
}

#[test]
fn words_may_have_capitals_and_numbers_quotes() {
    assert_eq!(
        parse("version = '1'\nvendor = 'HSA'\nmax_threads = '64'\npools = ['Device-Fine']"),
        parse("vendor = 'hsa'\nmax_threads = 64\npools = ['device-fine']")
    );
}

#[test]
fn an_error_has_its_line_and_what_is_accepted() {
    for (line, accepted) in [
        ("capasity = 1", "`capacity`, `host_capacity`"),
        ("vendor = 'intel'", "`cuda` or `hsa`"),
        ("vendor = 1", "`cuda` or `hsa`"),
        ("capacity = 'lots'", "KiB, MiB, GiB"),
        ("capacity = '16G'", "KiB, MiB, GiB"),
        ("capacity = -1", "a number of bytes"),
        ("capacity = 1.5", "a number of bytes"),
        ("capacity = 16GiB", "in quotes"),
        ("capacity = 16 gib", "in quotes"),
        ("capacity = 0", "from 4 KiB to 4 TiB"),
        ("host_capacity = '99999999 TiB'", "from 4 KiB to 4 TiB"),
        ("alignment = 100", "a power of two from 16 to 4096"),
        ("alignment = 8192", "a power of two from 16 to 4096"),
        ("max_threads = -4", "from 1 to 1024"),
        ("max_threads = 'many'", "from 1 to 1024"),
        ("peer_access = true", "`never`, `on-request` or `always`"),
        ("unified_memory = 'yes'", "`never`, `on-request` or `always`"),
        ("pools = ['lds']", "`device-coarse`, `host-fine`"),
        ("pools = 'managed'", "a list"),
        ("pools = ['managed']", "with a device pool"),
        ("pools = ['device-coarse', 'device-coarse']", "no pool twice"),
        ("pools = ['device-coarse', 'host-kernarg']", "if the vendor is `hsa`"),
        ("version = 2\nlater_key = 1", "must be 1"),
    ] {
        let text = format!("\u{feff}# A comment\r\ndescription = 'x'\r\n{line}\r\n");
        let error = Profile::from_toml("my.toml", &text).unwrap_err().to_string();
        assert!(
            error.starts_with("my.toml, line 3: ") && error.contains(accepted),
            "{line}: {error}"
        );
    }
    assert!(Profile::from_toml("my.toml", "# Nothing\n").is_err());
}

#[test]
fn a_profile_changed_in_code_is_checked_too() {
    let mut profile = Profile::cuda();
    profile.alignment = 3;
    for options in
        [Options::new([profile]), Options::new([]), Options::new(vec![Profile::cuda(); 33])]
    {
        assert!(matches!(Platform::new(options), Err(Error::Setup(_))));
    }
}

#[test]
fn unified_memory_is_on_off_or_on_request() {
    let reaches = |profile: Profile, request: fn(Options) -> Options| {
        let platform = Platform::new(request(Options::new([profile]))).ok()?;
        Some(platform.devices()[0].info().reaches_pageable_memory)
    };
    let built_in = || Profile::built_in_names().map(|name| Profile::built_in(name).unwrap());
    assert!(built_in().map(|it| reaches(it, |it| it)).eq([false, true, false, true].map(Some)));
    assert!(built_in().all(|it| reaches(it, Options::unified_shared_memory) == Some(true)));
    assert_eq!(reaches(parse("unified_memory = 'never'"), Options::unified_shared_memory), None);
}

#[test]
fn capacity_is_reserved_and_not_touched() {
    let cuda = cuda_with(Options::new([Profile::cuda()]));
    let (all, host) = (cuda.mem_alloc(80 << 30).unwrap(), crate::pageable(cuda.platform(), 0));
    let last = all + ((80 << 30) - 4);
    cuda.memset(last, 7u32, 1).unwrap();
    cuda.memcpy(host, last, 4).unwrap();
    assert_eq!(peek(cuda.platform(), host), 7);
    assert_eq!(cuda.mem_get_info().unwrap(), (0, 80 << 30));
}
