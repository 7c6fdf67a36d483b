import pytest

from tests.support.gateway import backend


@pytest.mark.parametrize(
    ("method", "path", "service"),
    [
        ("GET", "/fhir/Observation", "publish"),
        ("GET", "/fhir/Observation/7/_history", "publish"),
        ("POST", "/fhir/Observation/_search", "publish"),
        ("POST", "/fhir/RiskAssessment/_search", "publish"),
        ("GET", "/fhir/CodeSystem", "publish"),
        ("OPTIONS", "/cds-services/febris-patient-view", "publish"),
        ("POST", "/sign-in", "publish"),
        ("GET", "/sign-in/callback", "publish"),
        ("POST", "/fhir/Observation", "ingest"),
        ("PUT", "/fhir/Observation/7", "ingest"),
        ("DELETE", "/fhir/Observation/7", "ingest"),
        ("PUT", "/fhir/RiskAssessment/7", "ingest"),
        ("POST", "/fhir/", "ingest"),
        ("GET", "/fhir/metadata", "ingest"),
        ("POST", "/hl7", "ingest"),
        ("PUT", "/loads/first", "ingest"),
        ("POST", "/pulls", "ingest"),
    ],
)
def test_the_example_gateway_sends_reads_to_publish_and_input_to_ingest(method, path, service):
    assert backend(method, path) == f"febris-{service}"
