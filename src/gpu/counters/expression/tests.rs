use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};

use super::*;

fn value_of(text: &str) -> f64 {
    let mut stack: Vec<f64> = Vec::new();
    for step in parse_set(text).unwrap().remove(0).steps {
        let value = match step {
            ExpressionStep::Number(number) => number,
            ExpressionStep::Negate => -stack.pop().unwrap(),
            ExpressionStep::Binary(operator) => {
                let right = stack.pop().unwrap();
                operator.apply(stack.pop().unwrap(), right)
            }
            other => panic!("{other:?}"),
        };
        stack.push(value);
    }
    assert_eq!(stack.len(), 1);
    stack[0]
}

#[test]
fn operators_bind_and_associate_as_in_arithmetic() {
    assert_eq!(value_of("1 + 2 * 3"), 7.0);
    assert_eq!(value_of("8 - 4 - 2"), 2.0);
    assert_eq!(value_of("8 / 4 / 2"), 1.0);
    assert_eq!(value_of("x = -(1 - 3) * -2"), -4.0);
    assert_eq!(value_of("MAX(1, min(5, 3)) + .5 + 1_000 + 2.5e-1"), 1003.75);
}

#[test]
fn a_mistake_is_pointed_at() {
    // The mark shows where the error must point.
    for marked in [
        "a + |* b",
        "a |b",
        "(a + b|",
        "a|)",
        "x = |",
        "|= a",
        "a,|,b",
        "|sqrt(a)",
        "min(a|)",
        "rate(a|, b)",
        "|1.2.3",
        "|2x",
        "|1e999",
        "a + |é",
        "x = y |= z",
    ] {
        let failure = parse_set(&marked.replace('|', "")).unwrap_err();
        assert_eq!(failure.problem, Problem::BadExpression, "{marked}");
        assert_eq!(
            failure.offset.map(usize::from),
            marked.find('|'),
            "{marked}"
        );
        assert!(
            failure.to_string().ends_with(&marked.replace('|', ">>>")),
            "{failure}"
        );
    }
}

#[test]
fn limits_are_exact() {
    let nested = |depth| format!("{}1{}", "(".repeat(depth), ")".repeat(depth));
    let negated = |depth| format!("{}1", "-".repeat(depth));
    let limits: [(&dyn Fn(usize) -> String, usize); 5] = [
        (&nested, MOST_DEPTH),
        (&negated, MOST_DEPTH),
        (&|count| "a,".repeat(count), MOST_ITEMS),
        (&|length| "a".repeat(length), MOST_NAME_BYTES),
        (&|length| " ".repeat(length), MOST_BYTES),
    ];
    for (text, most) in limits {
        assert!(parse_set(&text(most)).is_ok());
        assert_eq!(
            parse_set(&text(most + 1)).unwrap_err().problem,
            Problem::OverLimit
        );
    }
}

fn expression() -> impl Strategy<Value = (String, f64)> {
    let number = (1..100).prop_map(|it: i32| (it.to_string(), f64::from(it)));
    number.prop_recursive(4, 16, 2, |inner| {
        (inner.clone(), inner, 0..4).prop_map(|((left, x), (right, y), choice)| match choice {
            0 => (format!("({left} + {right})"), x + y),
            1 => (format!("({left}-{right})"), x - y),
            2 => (format!("( {left}*-{right} )"), x * -y),
            _ => (format!("min({left},{right})"), x.min(y)),
        })
    })
}

proptest! {
    #![proptest_config(Config { rng_seed: RngSeed::Fixed(5), failure_persistence: None, ..Config::default() })]

    #[test]
    fn expressions_have_their_value((text, value) in expression()) {
        prop_assert_eq!(value_of(&text), value);
    }

    #[test]
    fn an_error_points_into_any_text(text in "([-+*/(),=. \n1eé_]|a|min|rate){0,60}") {
        if let Err((offset, message)) = super::super::parse(&text) {
            prop_assert!(text.is_char_boundary(offset));
            prop_assert!(message.contains(">>>") && !message.contains('\n'));
        }
    }
}
