//! Registries, and matching requests against them.

use crate::real_data::data;
use crate::support::*;
use serde_json::Value;
use slackline::internals::{Criteria, Profile, Registry};

const ONTOLOGY: &str = r##"<?xml version="1.0"?>
<!DOCTYPE rdf:RDF [<!ENTITY here "http://example.org/cars">]>
<rdf:RDF xmlns:rdf="r#" xmlns:rdfs="s#" xmlns:owl="o#" xml:base="&here;">
  <owl:Class rdf:ID="Car"><rdfs:subClassOf rdf:resource="#Vehicle"/></owl:Class>
  <owl:Class rdf:about="&here;#Auto"><owl:equivalentClass rdf:resource="#Car"/></owl:Class>
  <owl:Class rdf:ID="Coupe"><rdfs:subClassOf><owl:Class rdf:about="#Auto"/></rdfs:subClassOf></owl:Class>
  <owl:Class rdf:ID="Racer"><owl:equivalentClass><owl:Class><owl:intersectionOf rdf:parseType="Collection">
    <owl:Class rdf:about="#Coupe"/><owl:Restriction/></owl:intersectionOf></owl:Class></owl:equivalentClass></owl:Class>
  <owl:Class rdf:ID="Boat"><rdfs:subClassOf rdf:resource="#Vehicle"/></owl:Class>
</rdf:RDF>"##;

/// In Windows-1252, as it declares.
fn profile(output: &str) -> Vec<u8> {
    let text = format!(
        r##"<?xml version="1.0" encoding="WINDOWS-1252"?>
<rdf:RDF xmlns:rdf="r#" xmlns:p="p#" xmlns:q="q#"><p:Profile rdf:ID="P">
  <p:serviceName>Café finder</p:serviceName><p:hasOutput rdf:resource="#OUT"/>
  <p:isTransient>true</p:isTransient>
  <p:cloudServiceMetrics><p:Metrics><p:responseTime>250ms</p:responseTime></p:Metrics></p:cloudServiceMetrics>
  <p:hasServiceData><p:ServiceDataField><p:s_status>up</p:s_status></p:ServiceDataField></p:hasServiceData>
</p:Profile>
<q:Output rdf:ID="OUT"><q:parameterType>http://other.example/ontology/cars.owl#{output}</q:parameterType></q:Output></rdf:RDF>"##
    );
    text.chars().map(|c| c as u8).collect()
}

#[test]
fn degrees_and_similarities_follow_the_hierarchy() {
    let sandbox = Sandbox::new();
    std::fs::create_dir(sandbox.path("all")).unwrap();
    sandbox.write("cars.owl", ONTOLOGY);
    sandbox.write("q.owls", profile("Car"));
    let cases = [
        ("Auto", "exact", 0),
        ("Coupe", "plug-in", 1),
        ("Vehicle", "subsumed-by", 1),
        ("Racer", "subsumes", 2),
        ("Boat", "fail", 6),
    ];
    cases
        .iter()
        .for_each(|(class, ..)| drop(sandbox.write(&format!("all/{class}.owls"), profile(class))));
    let ranking =
        |flags: &str| -> Vec<Value> {
            serde_json::from_str(&sandbox.succeeds(&format!(
                "match q.owls --registry all --ontologies cars.owl --json {flags}"
            )))
            .unwrap()
        };
    let all = ranking("--all");
    for (class, degree, steps) in cases {
        let found = all.iter().find(|one| one["service"] == format!("{class}.owls")).unwrap();
        assert_eq!(found["degree"], degree);
        assert!((found["semantic"].as_f64().unwrap() - 0.85f64.powi(steps)).abs() < 1e-12);
        assert_eq!(found["kept"], degree != "fail");
    }
    assert_eq!(all[0]["service"], "Auto.owls");
    assert_eq!(
        [&all[0]["name"], &all[0]["time"], &all[0]["transient"], &all[0]["data"]["status"]]
            .map(Value::to_string),
        ["\"Café finder\"", "0.25", "true", "\"up\""]
    );
    sandbox.write("cars.csv", "concept,parent\nCoupe,Car\n");
    let plain = sandbox.succeeds("match --output Car --registry all --ontologies cars.csv");
    mentions(&plain, &["Coupe.owls", "plug-in"]);
    assert_eq!(ranking("--minimum plug-in").len(), 2);
    assert_eq!(ranking("--filter exact --similarity 0.9").len(), 1);
}

#[test]
fn csv_and_toml_give_the_same_profiles() {
    let sandbox = Sandbox::new();
    let read = |name: &str, text: &str| {
        Registry::read(&sandbox.write(name, text), None).map(|registry| registry.profiles)
    };
    let toml = read("r.toml", "[services.pay]\ninputs = ['Order', 'Card']\ntime = '1.5s'\ncost = 2.5\nreliability = 0.999").unwrap();
    assert_eq!(
        read("a.csv", "name,inputs,time,cost,reliability\npay,Order Card,1.5,2.5,99.9%").unwrap(),
        toml
    );
    let saved = "\u{feff}Our services\r\n\r\nName;Inputs;Response Time (ms);Cost;Reliability (%);Notes\r\npay;\"Order, Card\";1500;2,5;99,9;x\r\n;;;\r\n";
    assert_eq!(read("b.csv", saved).unwrap(), toml);
    let spread = read("f.csv", "name,Time (ms),Std dev,Cost per call\npay,1500,300,2.5").unwrap();
    assert_eq!((spread[0].time_sd, spread[0].cost), (Some(0.3), Some(2.5)));
    for heading in ["reliabilty", "Availability"] {
        let refusal = read("g.csv", &format!("name,{heading}\npay,0.9")).unwrap_err().to_string();
        mentions(&refusal, &["g.csv:2", heading, "`reliability`"]);
    }
    mentions(&read("h.csv", "name,outputs\na,H\u{fffd}tel").unwrap_err().to_string(), &["UTF-8"]);
    mentions(
        &read("c.csv", "name,cost\na,1\nb,free").unwrap_err().to_string(),
        &["c.csv:3", "`free`"],
    );
    mentions(
        &read("d.toml", "[services.a]\n\ncots = 1").unwrap_err().to_string(),
        &["d.toml:3", "`cots`"],
    );
    mentions(&read("e.owls", &"<a>".repeat(100_000)).unwrap_err().to_string(), &["nested"]);
}

#[test]
#[ignore = "needs OWLS-TC"]
fn mean_average_precision_on_owls_tc() {
    let registry =
        Registry::read(&data("owls-tc4/services"), Some(&data("owls-tc4/ontology"))).unwrap();
    assert_eq!(registry.profiles.len(), 1_083);
    let judged = std::fs::read_to_string(data("owls-tc4/relevant.csv")).unwrap();
    let pairs: Vec<_> = judged.lines().skip(1).filter_map(|line| line.split_once(',')).collect();
    let precision = |relevant: &[(&str, &str)]| {
        let request = Profile::read(&data("owls-tc4/queries").join(relevant[0].0)).unwrap();
        let ranking = registry.rank(&request, &Criteria::default());
        let hits = ranking
            .iter()
            .zip(1..)
            .filter(|(one, _)| relevant.iter().any(|pair| pair.1 == one.profile.service));
        hits.zip(1..).map(|((_, rank), hit)| f64::from(hit) / f64::from(rank)).sum::<f64>()
            / relevant.len() as f64
    };
    let all: Vec<f64> = pairs.chunk_by(|a, b| a.0 == b.0).map(precision).collect();
    let mean = all.iter().sum::<f64>() / all.len() as f64;
    println!("mean average precision {mean:.3}");
    assert!(all.len() == 21 && mean >= 0.86);
}
