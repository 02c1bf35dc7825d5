package deploy

import "testing"

func TestVariablesThatNameADatabaseServerAreRecognised(t *testing.T) {
	for variable, want := range map[string]bool{
		"DATABASE_URL=postgresql+psycopg://db/crm": true,
		"DB_HOST=db":                                    true,
		"DB_HOSTNAME=db":                                true,
		"POSTGRES_SERVER=db":                            true,
		"MARIADB_HOST=db":                               true,
		"PGSERVICE=crm":                                 true,
		"GITEA__database__HOST=db:5432":                 true,
		"database__connection__host=db":                 true,
		"DSN=crm:secret@tcp(db:3306)/crm":               true,
		"DSN=crm@unix(/run/mysqld/mysqld.sock)/crm":     true,
		"DSN=host=/run/postgresql dbname=crm":           true,
		"ConnectionStrings__Crm=Server=db;Database=crm": true,
		"STORE=jdbc:oracle:thin:@db:1521/crm":           true,
		"DB_HOST=":                                      false,
		"HOST=0.0.0.0":                                  false,
		"SMTP_SERVER=mail.example":                      false,
		"FEEDBACK_HOST=feedback.example":                false,
		"DATABASE_URL=sqlite:///crm.db":                 false,
		"STORE=jdbc:sqlite:crm.db":                      false,
		"ConnectionStrings__Crm=Data Source=crm.db":     false,
	} {
		if got := outsideDatabase.MatchString(variable); got != want {
			t.Errorf("%s: got %t, want %t", variable, got, want)
		}
	}
}
