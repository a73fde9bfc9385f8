use super::compare::Family;
use fastrand::Rng;
use russet_resp::Frame;
use testkit::{Server, VALKEY};

fn word(random: &mut Rng, name: &str, _: usize) -> String {
    let (spread, near) = (10f64.powi(-random.i32(0..3)), [(13.0, 38.0), (179.0, 0.0), (-179.9, 83.0)]);
    let (longitude, latitude) = random.choice(near).unwrap();
    match name {
        "place" => format!("{} {}", longitude + random.f64() * spread, latitude + random.f64() * spread),
        "member" => format!("m{}", random.u8(..40)),
        "length" => format!("{:.2}", 10f64.powf(random.f64() * 4.5)),
        "unit" => random.choice(["m", "km", "KM", "mi", "ft"]).unwrap().into(),
        _ => random.u8(1..6).to_string(),
    }
}

/// Redis sometimes spells a double with a digit more than it needs.
fn read_doubles(reply: &mut Frame) {
    if let Frame::Array(items) = reply {
        items.iter_mut().for_each(read_doubles);
    } else if let Some(Ok(number)) = reply.as_str().filter(|text| text.len() > 15).map(str::parse) {
        *reply = Frame::Double(number);
    }
}

/// A search that does not ask for an order has none.
fn normalise(command: &str, reply: &mut Frame) {
    read_doubles(reply);
    if let Frame::Array(found) = reply
        && (command.starts_with("GEOSEARCH") || command.starts_with("GEORADIUS"))
        && !["ASC", "DESC", "COUNT"].iter().any(|word| command.contains(word))
    {
        found.sort_by_key(|found| format!("{found:?}"));
    }
}

#[test]
fn places_agree_with_redis() {
    Family {
        patterns: &[
            "GEOADD %key %place %member %place %member %place %member",
            "GEOADD %key [NX] [XX] [CH] %place %member [%place_%member]",
            "GEOPOS|GEOHASH %key [%member] %member",
            "GEODIST %key %member %member [%unit]",
            "GEOSEARCH %key FROMMEMBER_%member|FROMLONLAT_%place BYRADIUS_%length_%unit|BYBOX_%length_%length_%unit \
             [ASC|DESC] [COUNT_%count] [WITHDIST] [WITHCOORD] [WITHHASH]",
            "GEOSEARCHSTORE out %key FROMLONLAT_%place BYRADIUS_%length_%unit [DESC] [COUNT_%count] [STOREDIST]",
            "GEORADIUS|GEORADIUS %key %place %length %unit [ASC|ANY] [WITHDIST|STORE_k2|STOREDIST_out]",
            "GEORADIUSBYMEMBER %key %member %length %unit [COUNT_%count] [WITHCOORD|STORE_out]",
            "ZRANGE out 0 -1",
        ],
        word,
        normalise,
        setting: "--zset-max-listpack-entries 20",
        inspection: "ZRANGE KEY 0 -1 WITHSCORES",
    }
    .compare();
}

#[test]
fn a_polygon_holds_the_places_that_it_holds_in_valkey() {
    require!(VALKEY);
    let servers = [Server::russet(""), Server::new(VALKEY, "").started()];
    let mut clients = servers.each_ref().map(Server::client);
    let mut random = Rng::with_seed(1);
    let mut place = || format!("{:.4} {:.4}", 10.0 + random.f64() * 5.0, 40.0 + random.f64() * 5.0);
    let places: Vec<_> = (0..300).map(|member| format!("{} m{member}", place())).collect();
    clients.iter_mut().for_each(|client| client.check(&format!("GEOADD k {} => 300", places.join(" "))));
    let mut found = 0;
    for corners in (2..8).cycle().take(300) {
        let polygon: Vec<_> = (0..corners).map(|_| place()).collect();
        let search = format!("GEOSEARCH k BYPOLYGON {corners} {} ASC WITHDIST", polygon.join(" "));
        let [ours, theirs] = clients.each_mut().map(|client| client.run(&search));
        assert_eq!(ours, theirs, "{search}");
        found += ours.matches('m').count();
    }
    assert!(found > 3000, "{found}");
}
