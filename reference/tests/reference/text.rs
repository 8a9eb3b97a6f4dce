use offsim_reference::*;

/// Version 1, as users have stored it. Every later offsim must read it.
const EVERY_OPERATION: &str = include_str!("../../../fuzz/corpus/scenario_text/every-operation");

#[test]
fn every_operation_prints_as_it_was_written() {
    assert_eq!(EVERY_OPERATION.parse::<Scenario>().unwrap().to_string(), EVERY_OPERATION);
}

#[test]
fn case_spacing_comments_and_line_ends_do_not_matter() {
    let loose = EVERY_OPERATION
        .to_uppercase()
        .replace('[', " [ ")
        .replace(',', " , ")
        .replace('\n', "\t# é\r\n\r\n");
    assert_eq!(format!("\u{feff}# first\n{loose}").parse::<Scenario>(), EVERY_OPERATION.parse());
}

#[test]
fn every_answer_prints_as_it_was_written() {
    let answers = "done|refused|refused: no room|fault|yes|no|bytes 00??ff|offset -8|offset far|table|\
        table b0[0:8]=2+1 b1[4:4]=inf|count 3|misaligned fill|broke: it ended|hung";
    for text in answers.split('|') {
        assert_eq!(text.parse::<Answer>().unwrap().to_string(), text);
    }
}

#[test]
fn a_mistake_is_refused_with_its_line() {
    let many = |text: &str, count| text.repeat(count);
    for (body, error) in [
        ("\nfil d0:b0[0:1] 0".into(), "line 3: expected an operation: alloc,"),
        (
            "fill b0[0:1] 0".into(),
            "line 2: expected `host:` or a device such as `d0:`, but found `b0`",
        ),
        (
            "fill d0:b0[0:1]".into(),
            "line 2: expected a number from 0 to 4294967295, but the line ends",
        ),
        (
            "alloc b0 16385 pageable".into(),
            "line 2: expected a number from 0 to 16384, but found `16385`",
        ),
        (
            "alloc b0 99999999999999999999 pageable".into(),
            "line 2: expected a number from 0 to 16384",
        ),
        ("alloc b64 1 pageable".into(), "line 2: expected a buffer from `b0` to `b63`"),
        ("wait s0 s1".into(), "line 2: expected the end of the line, but found `s1`"),
        ("devices 0".into(), "line 2: expected a number of devices from 1 to 4"),
        ("wait s0\ndevices 1".into(), "line 3: the setup comes before the first operation"),
        ("target d0 to(b0[0:1])".into(), "line 2: expected `probe`, but the line ends"),
        (
            "rect d0:b0[0] -> d0:b1[0] element 1 volume 1,1 from 0 of 1 to 0 of 1".into(),
            "line 2: a rectangle's five lists",
        ),
        (
            format!("enter d0{}", many(" to(b0[0:1])", 9)),
            "line 2: a construct has at most 8 list items",
        ),
        (many("wait s0\n", 1001), "line 1002: a scenario has at most 1000 operations"),
        (format!("grant b0{}", many(" d1", 20_000)), "line 2: the line is longer than"),
    ] {
        let message =
            format!("offsim scenario 1\n{body}").parse::<Scenario>().unwrap_err().to_string();
        assert!(message.starts_with(error), "{message}");
    }
    for (text, error) in [
        ("", "line 1: a scenario starts with the line `offsim scenario 1`"),
        ("\noffsim recording 1", "line 2: a scenario starts with the line"),
        (
            "offsim scenario 2",
            "line 1: this offsim reads version 1 of a scenario, and the file has version 2",
        ),
    ] {
        let message = text.parse::<Scenario>().unwrap_err().to_string();
        assert!(message.starts_with(error), "{message}");
    }
}
