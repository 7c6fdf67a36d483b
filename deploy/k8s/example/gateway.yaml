# This needs the Gateway API. An Ingress cannot tell a read of /fhir/Observation from the feed's writes to it.
apiVersion: gateway.networking.k8s.io/v1
kind: HTTPRoute
metadata:
  name: febris
spec:
  parentRefs:  # the hospital's Gateway, and its listener that has the certificate for this name
    - {name: hospital, namespace: gateway, sectionName: https}
  hostnames: [febris.hospital.example]
  rules:  # An exact path wins, then the longest prefix, and then a match that names the method.
    - matches:
        - {path: {type: PathPrefix, value: /fhir}}
        - {path: {type: Exact, value: /fhir/metadata}}
        - {path: {type: PathPrefix, value: /dicomweb}}
        - {path: {type: PathPrefix, value: /hl7}}
        - {path: {type: PathPrefix, value: /loads}}
        - {path: {type: PathPrefix, value: /pulls}}
      backendRefs: [{name: febris-ingest, port: 8080}]
    - matches:
        - {path: {type: PathPrefix, value: /fhir}, method: GET}
        - {path: {type: Exact, value: /fhir/RiskAssessment/_search}}
        - {path: {type: Exact, value: /fhir/Observation/_search}}
        - {path: {type: PathPrefix, value: /}}
      backendRefs: [{name: febris-publish, port: 8080}]
