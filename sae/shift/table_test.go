package shift

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"

	"loupe/data"
	"loupe/nn/tensor"
)

var reviewColumns = TableOptions{Text: "text", Intended: "mood", Spurious: "topic"}

// reviewText has n rows for each mood and topic. Every third is for the test, and each pair makes a group.
func reviewText(n int, topics ...string) string {
	text := "text,mood,topic,part,family\n"
	for i := range n {
		for _, topic := range topics {
			for _, mood := range []string{"bad", "good"} {
				text += fmt.Sprintf("%s %d was %s,%s,%s,%s,%d\n", topic, i, mood, mood, topic, []string{"train", "train", "test"}[i%3], i/2)
			}
		}
	}
	return text
}

func saved(t *testing.T, name, content string) string {
	path := filepath.Join(t.TempDir(), name)
	if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func tableOf(t *testing.T, content string) *data.Table {
	return tensor.Must(data.Read(t.Context(), saved(t, "reviews.csv", content), data.Options{Columns: []string{"text", "mood"}}))
}

func reviews(t *testing.T, n int, topics ...string) *data.Table {
	return tableOf(t, strings.Replace(reviewText(n, topics...), "part", "split", 1))
}

func TestEveryRowIsUsedOrCounted(t *testing.T) {
	lm, table := smallModel(), reviews(t, 30, "soup", "film", "app")
	for _, c := range []struct {
		values, want []string
		most, used   int
		note         string
	}{
		{nil, []string{"app", "soup"}, 0, 120, "Left out 60 rows whose topic is neither app nor soup, but film"},
		{[]string{" Soup", "FILM"}, []string{"soup", "film"}, 0, 120, "Left out 60 rows whose topic is neither soup nor film, but app"},
		{nil, []string{"app", "soup"}, 15, 100, "Left out 20 rows of cells that have over 15"},
	} {
		o := reviewColumns
		o.SpuriousValues, o.Most = c.values, c.most
		task := tensor.Must(FromTable(table, lm, o))
		if used := len(task.Train.All()) + len(task.Test.All()); used != c.used || !strings.Contains(strings.Join(task.Notes, " "), c.note) {
			t.Errorf("%v: used %d rows, with the notes %q", c.values, used, task.Notes)
		}
		set := task.Train.Ambiguous()
		for i, text := range Texts(lm, set.Examples) {
			if label := bit(set.Labels[i]); !strings.HasPrefix(text, c.want[label]) || !strings.HasSuffix(text, task.Intended.Values[label]) {
				t.Fatalf("%v: the ambiguous set has %q as %v", c.values, text, set.Labels[i])
			}
		}
	}
}

func TestARandomSplitKeepsGroupsTogether(t *testing.T) {
	lm := smallModel()
	task := tensor.Must(FromTable(tableOf(t, strings.Replace(reviewText(60, "soup", "app"), "family", "Group", 1)), lm, reviewColumns))
	groups := func(c Cells) (found []int) {
		for _, text := range Texts(lm, c.All()) {
			var topic string
			var i int
			tensor.Must(fmt.Sscan(text, &topic, &i))
			found = append(found, i/2)
		}
		return found
	}
	train, test := groups(task.Train), groups(task.Test)
	if len(test) != 72 || len(train) != 168 || slices.ContainsFunc(test, func(g int) bool { return slices.Contains(train, g) }) {
		t.Errorf("training has the groups %v, and the test %v", train, test)
	}
}

func TestAFewGroupsAreHonouredOrRefused(t *testing.T) {
	lm := smallModel()
	grouped := func(n int) *data.Table {
		return tableOf(t, strings.Replace(reviewText(n, "soup", "app"), "family", "group", 1))
	}
	if _, err := FromTable(grouped(38), lm, reviewColumns); err == nil || !strings.Contains(err.Error(), "needs 20 groups, with copies counted once, and there are 19") {
		t.Errorf("19 groups give %v", err)
	}
	for tested, want := range map[int]string{3: "are of 3 groups", 4: "Left out 4 training rows"} {
		text := "text,mood,topic,split,group\n"
		for i := range 400 {
			side := []string{"train", "test"}[bit(i%40 < 4*tested && i >= 4)]
			text += fmt.Sprintf("text %d,%d,%d,%s,%d\n", i, i%2, i/2%2, side, i%40/4)
		}
		task, err := FromTable(tableOf(t, text), lm, reviewColumns)
		if err == nil {
			err = errors.New(strings.Join(task.Notes, " "))
		}
		if !strings.Contains(err.Error(), want) {
			t.Errorf("a test of %d groups in ten gives %v", tested, err)
		}
	}
}

func TestCopiesInDifferentGroupsOrOnceCutStayOnOneSide(t *testing.T) {
	lm, o := smallModel(), reviewColumns
	o.Context = 20
	for _, row := range []string{"%[1]s  %[2]d %[3]s,%[3]s,%[1]s,%[4]d\n", "%[1]s %[2]d %[3]s and so on and so on %[4]d,%[3]s,%[1]s,%[4]d\n"} {
		text := "text,mood,topic,group\n"
		for i := range 800 {
			text += fmt.Sprintf(row, []string{"soup", "app"}[i%2], i%400/4, []string{"bad", "good"}[i/2%2], i)
		}
		task := tensor.Must(FromTable(tableOf(t, text), lm, o))
		tested := Texts(lm, task.Test.All())
		if slices.ContainsFunc(Texts(lm, task.Train.All()), func(text string) bool { return slices.Contains(tested, text) }) {
			t.Errorf("a text is on both sides, and the notes are %q", task.Notes)
		}
	}
}

func TestUnlabelledRowsAreLeftOutAndClassesHaveNames(t *testing.T) {
	text := strings.NewReplacer(",bad,", ",0,", ",good,", ",2,").Replace(reviewText(30, "soup", "app")) + "unknown,-1,soup,test,1\n"
	folder := filepath.Dir(saved(t, "reviews.csv", text))
	info := `{"features": {"mood": {"_type": "ClassLabel", "names": ["sour", "mild", "glad", "wild"]}}}`
	tensor.Must(0, os.WriteFile(filepath.Join(folder, "dataset_info.json"), []byte(info), 0o600))
	for _, values := range [][]string{nil, {"0", "Glad"}} {
		o := reviewColumns
		o.IntendedValues = values
		task := tensor.Must(FromTable(tensor.Must(data.Read(t.Context(), folder, data.Options{})), smallModel(), o))
		if task.Intended.Values != [2]string{"sour", "glad"} || !strings.Contains(task.Notes[0], "1 rows that are unlabelled") {
			t.Errorf("the values are %q, and the notes %q", task.Intended.Values, task.Notes)
		}
	}
}

func TestAMissingValueIsNeitherLabel(t *testing.T) {
	task := tensor.Must(FromTable(tableOf(t, reviewText(30, "soup", "app")+"odd,N/A,soup,train,1\n"), smallModel(), reviewColumns))
	if task.Intended.Values != [2]string{"bad", "good"} {
		t.Errorf("the values are %q", task.Intended.Values)
	}
}

func TestAListOfWordsJudgesOnlyTheTextsThatItWasWrittenFor(t *testing.T) {
	lm, reviews := smallModel(), reviewText(30, "soup", "app")
	bonds := strings.NewReplacer("was good", "rose", "was bad", "fell").Replace(reviews)
	for _, c := range [][3]string{{"sentiment", reviews, "sentiment"}, {"sentiment", bonds, ""}, {"rating", bonds, ""}, {"stars", reviews, ""}, {"food", reviews, ""}} {
		table := tensor.Must(data.Read(t.Context(), saved(t, "a.csv", strings.Replace(c[1], "mood", c[0], 1)), data.Options{}))
		if got := tensor.Must(FromTable(table, lm, TableOptions{Text: "text", Intended: c[0], Spurious: "topic"})).FittingJudge(lm); got != c[2] {
			t.Errorf("the column %s of %.60q gets the judge %q", c[0], c[1], got)
		}
	}
}

func TestAGivenSplitLosesTheTrainingRowsThatLeak(t *testing.T) {
	o := reviewColumns
	o.Group = "family"
	task := tensor.Must(FromTable(reviews(t, 30, "soup", "app"), smallModel(), o))
	if len(task.Train.All()) != 40 || len(task.Test.All()) != 40 || !strings.Contains(strings.Join(task.Notes, " "), "Left out 40 training rows") {
		t.Errorf("there are %d training rows and %d test rows, and the notes are %q", len(task.Train.All()), len(task.Test.All()), task.Notes)
	}
}

func TestASpreadsheetsFileGivesTheSameTask(t *testing.T) {
	lm, clean := smallModel(), reviewText(30, "soup", "app")
	messy := "\ufeffMy reviews;;;;\r\n;;;;\r\n" + strings.NewReplacer(",good,", ";Good;", ",", ";", "\n", "\r\n", "text", "Text").Replace(clean)
	a, b := tensor.Must(FromTable(tableOf(t, clean), lm, reviewColumns)), tensor.Must(FromTable(tableOf(t, messy), lm, reviewColumns))
	if len(b.Notes) <= len(a.Notes) {
		t.Errorf("the title is not among the notes %q", b.Notes)
	}
	a.Notes, b.Notes = nil, nil
	if !reflect.DeepEqual(a, b) {
		t.Error("the tasks differ")
	}
}

func TestBadTablesAreRefusedWithTheCause(t *testing.T) {
	good := reviewText(30, "soup", "app")
	for _, c := range []struct {
		content string
		change  func(*TableOptions)
		want    string
	}{
		{good, func(o *TableOptions) { o.Spurious = "Mood" }, "both the column"},
		{good, func(o *TableOptions) { o.Spurious = "shop" }, "shop"},
		{good, func(o *TableOptions) { o.SpuriousValues = []string{"soup", "film"} }, "its values are: app, soup"},
		{good, func(o *TableOptions) { o.SpuriousValues = []string{"soup", "SOUP"} }, "two different values"},
		{good, func(o *TableOptions) { o.Split = "family" }, "needs the values train and test"},
		{good + "text,,soup,train,1\n", func(*TableOptions) {}, "row 122"},
		{reviewText(30, "soup"), func(*TableOptions) {}, "needs two values"},
		{reviewText(6, "soup", "app"), func(*TableOptions) {}, "training needs 10 rows with mood bad, topic app"},
		{strings.NewReplacer("bad,soup", "bad,app").Replace(good), func(*TableOptions) {}, "no test row has mood bad, topic soup"},
	} {
		o := reviewColumns
		c.change(&o)
		if _, err := FromTable(tableOf(t, c.content), smallModel(), o); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("got the error %v, want one with %q", err, c.want)
		}
	}
}
