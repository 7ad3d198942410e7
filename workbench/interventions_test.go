package workbench

import "testing"

func TestInterventionScriptsBeatTheirControls(t *testing.T) {
	inEmptyFolder(t, nil)
	m := runScript(t, 0, "cheese-vector n=30 seed=7").Metrics
	if value(t, m, "before") < 0.9 || value(t, m, "after") > 0.3 || value(t, m, "random") < 0.9 ||
		value(t, m, "published", "estimates", "after", "value") > 0.5 || value(t, m, "published", "estimates", "random", "value") < 0.9 {
		t.Errorf("cheese-vector: %v", m)
	}
	m = runScript(t, 0, "retarget n=20 seed=7 x=12 y=14").Metrics
	if value(t, m, "reached") < 0.8 || value(t, m, "unedited") > 0.5 || value(t, m, "random") > 0.5 ||
		value(t, m, "published") >= value(t, m, "reached") {
		t.Errorf("retarget: %v", m)
	}
	for object, confirmed := range map[string]float64{"cheese": 1, "gem": 0} {
		if m = runScript(t, 0, "channels n=100 draws=2 seed=7 object="+object).Metrics; value(t, m, "confirmed") != confirmed {
			t.Errorf("channels of the %s: %v", object, m)
		}
	}
}
