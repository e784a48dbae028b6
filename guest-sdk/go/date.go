package batchbox

import "time"

// A Date is a day, counted from 1970-01-01.
type Date int32

const day = 24 * 60 * 60

// DateOf returns the day that it is where the time is told.
func DateOf(t time.Time) Date {
	year, month, dayOfMonth := t.Date()
	return Date(time.Date(year, month, dayOfMonth, 0, 0, 0, 0, time.UTC).Unix() / day)
}

// ParseDate reads text such as 2027-01-02.
func ParseDate(text string) (Date, error) {
	t, err := time.Parse(time.DateOnly, text)
	if err != nil {
		return 0, Errorf("data.parse", "%q is not a date", text)
	}
	return DateOf(t), nil
}

// Time returns its start in UTC.
func (d Date) Time() time.Time {
	return time.Unix(int64(d)*day, 0).UTC()
}

func (d Date) String() string {
	return d.Time().Format(time.DateOnly)
}

// MarshalText makes it a string in JSON.
func (d Date) MarshalText() ([]byte, error) {
	return []byte(d.String()), nil
}

// UnmarshalText is [ParseDate].
func (d *Date) UnmarshalText(text []byte) (err error) {
	*d, err = ParseDate(string(text))
	return err
}
