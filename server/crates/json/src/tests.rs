use crate::*;
use proptest::prelude::*;

fn value(text: &str) -> Value {
    parse(text.as_bytes(), Bounds::STORED).unwrap()
}

fn text(value: &Value) -> String {
    String::from_utf8(value.to_text()).unwrap()
}

fn select(document: &str, path: &str) -> Result<String, PathError> {
    let document = value(document);
    let found: Vec<Value> = Path::parse(path.as_bytes())?.values(&document)?.into_iter().cloned().collect();
    Ok(text(&found.into()))
}

#[test]
fn paths_pick_what_redis_s_do() {
    let shop = r#"{"n":2,"a b":0,"größe":7,"items":[{"n":1,"tag":"red"},{"n":2.0,"tag":"Rose"},{"n":3},[4]]}"#;
    let cases = [
        ("$..n", "[2,1,2.0,3]"),
        ("items[-1][0]", "[4]"),
        ("$.items[-9].n", "[1]"),
        ("$.items[0:3:2].n", "[1,3]"),
        ("$.items[1,1,7].tag", r#"["Rose","Rose"]"#),
        (r#"["a b", 'n']"#, "[0,2]"),
        ("$.größe", "[7]"),
        ("$.items[?(@.n == $.n)].tag", r#"["Rose"]"#),
        ("$.items[?(@.tag != 'red')].n", "[2.0,3]"),
        ("$.items[?(@.n > 2 || @.tag && @.n < 1.5)].n", "[1,3]"),
        (r#"$.items[?(@.tag =~ "(?i)^r.s")].n"#, "[2.0]"),
        ("$.items[?(@[?(@ > 3)])]", "[[4]]"),
    ];
    for (path, expected) in cases {
        assert_eq!(select(shop, path).as_deref(), Ok(expected), "{path}");
    }
    assert_eq!(select(shop, "$.items[01]"), Err(PathError::Syntax(11)));
    assert_eq!(select(shop, "$.."), Err(PathError::Syntax(4)));
}

#[test]
fn a_path_past_a_limit_is_refused() {
    let nested = "[".repeat(40) + &"]".repeat(40);
    assert_eq!(select(&nested, &format!("${}", "[0,0]".repeat(39))), Err(PathError::TooCostly));
    assert_eq!(select(&nested, &format!("${}", "..*".repeat(20))), Err(PathError::TooCostly));
    assert_eq!(select("1", &format!("$[?{}@", "(".repeat(40))), Err(PathError::TooDeep));
    assert_eq!(select("1", &"a".repeat(70_000)), Err(PathError::TooLong));
    let wide = text(&vec![value(r#"{"a":[1,2,{"b":3}]}"#); 100_000].into());
    assert_eq!(Path::parse(b"$..*").unwrap().places(&value(&wide)).unwrap().len(), 600_000);
}

#[test]
fn a_text_past_a_bound_is_refused() {
    let fault =
        |text: &str, depth, weight| parse(text.as_bytes(), Bounds { depth, weight }).err().map(|it| it.to_string());
    assert_eq!(fault("[[1]]", 2, 1000), None);
    assert_eq!(fault("[[{}]]", 2, 1000).unwrap(), "recursion limit exceeded at line 1 column 4");
    assert!(fault(&text(&vec![Value::Null; 100].into()), 2, 1000).unwrap().starts_with("ERR the value is too large"));
}

#[test]
fn typed_arrays_read_as_redis_shows_them() {
    let halves = [0xd8, 84, 0x44, 0x66, 0x2e, 0x00, 0x3c];
    assert_eq!(text(&from_cbor(&halves).unwrap()), "[0.1,1.0]");
    assert_eq!(text(&from_cbor(&[0xa1, 0x61, b'a', 0xd8, 72, 0x42, 0xff, 0x02]).unwrap()), r#"{"a":[-1,2]}"#);
    assert_eq!(from_cbor(&halves[..6]), None);
    assert_eq!(text(&FloatType::Half16.apply(&value("[1,0.123456]")).unwrap()), "[1.0,0.1235]");
    assert_eq!(FloatType::Half16.apply(&value("[1e9]")), None);
}

fn any_value() -> impl Strategy<Value = Value> {
    let scalar = prop_oneof![
        Just(Value::Null),
        any::<i64>().prop_map(|number| Value::Number(number.into())),
        any::<f64>().prop_filter_map("not finite", Value::float),
        any::<Vec<char>>().prop_map(|text| Value::String(String::from_iter(text).into())),
    ];
    scalar.prop_recursive(3, 80, 24, |inner| {
        let object = prop::collection::vec((0..30u8, inner.clone()), 0..24).prop_map(|members| {
            let mut object = Object::default();
            members.into_iter().for_each(|(name, value)| _ = object.insert(name.to_string().into(), value));
            Value::from(object)
        });
        prop_oneof![object, prop::collection::vec(inner, 0..4).prop_map(Value::from)]
    })
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: prop::test_runner::RngSeed::Fixed(1), ..ProptestConfig::default() })]

    #[test]
    fn edits_keep_the_weight_true_and_leave_a_clone_alone(mut document in any_value(), patch in any_value(), pick: usize) {
        let (before, clone) = (text(&document), document.clone());
        let places: Vec<Place> = Path::parse(b"$..*").unwrap().places(&clone).unwrap().into_iter().map(|it| it.0).collect();
        if !places.is_empty() {
            prop_assert!(document.remove(&places[pick % places.len()]));
            document.edit(&places[pick / 7 % places.len()], |found| found.merge(&patch));
        }
        let read_back = value(&text(&document));
        prop_assert_eq!(read_back.weight(), document.weight());
        prop_assert_eq!(read_back, document);
        prop_assert_eq!(text(&clone), before);
    }
}
