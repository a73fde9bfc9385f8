//! The `#[test]` attribute of the testkit's runner.

use proc_macro::{Delimiter, TokenStream, TokenTree};

/// Registers a function with `testkit::run_tests`. An `#[ignore]` after it has its usual meaning.
#[proc_macro_attribute]
pub fn test(_: TokenStream, function: TokenStream) -> TokenStream {
    let tokens: Vec<TokenTree> = function.clone().into_iter().collect();
    let keyword = tokens.iter().position(|token| matches!(token, TokenTree::Ident(word) if word.to_string() == "fn"));
    let (head, rest) = tokens.split_at(keyword.expect("#[test] is for functions"));
    let name = rest[1].to_string();
    let is_ignored = head.iter().any(|token| is_attribute(token, "ignore"));
    assert!(!head.iter().any(|token| is_attribute(token, "should_panic")), "this runner has no #[should_panic]");
    let registration = format!(
        "::testkit::inventory::submit! {{ ::testkit::Test::new(module_path!(), {name:?}, {name}, {is_ignored}) }}"
    );
    let registration: TokenStream = registration.parse().expect("a function's name is one token");
    function.into_iter().chain(registration).collect()
}

fn is_attribute(token: &TokenTree, name: &str) -> bool {
    let TokenTree::Group(group) = token else { return false };
    let first = group.stream().into_iter().next();
    group.delimiter() == Delimiter::Bracket && first.is_some_and(|word| word.to_string() == name)
}
