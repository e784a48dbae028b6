package batchbox

import "testing"

func TestNamesOfColumns(t *testing.T) {
	for name, want := range map[string]string{
		"ID": "id", "OrderID": "order_id", "HTTPCode": "http_code", "Eur": "eur",
		"SHA256": "sha256", "ISO4217Code": "iso4217_code", "VAT_Rate": "vat_rate", "GrößeÜber": "größe_über",
	} {
		if got := snakeCase(name); got != want {
			t.Errorf("%s is %s", name, got)
		}
	}
}
