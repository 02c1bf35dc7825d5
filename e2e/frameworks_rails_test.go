package e2e

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/torpor-host/torpor/internal/testkit/check"
)

const visitsController = `class VisitsController < ApplicationController
  skip_forgery_protection

  def create
    Rails.cache.write("last", Time.now)
    render plain: Visit.create!.id
  end
end
`

const visitsMigration = `class CreateVisits < ActiveRecord::Migration[6.1]
  def change = create_table(:visits)
end
`

func TestRailsRunsAsInitWroteWithNoSecretSetAndKeepsItsDatabase(t *testing.T) {
	t.Parallel()
	needRuby(t, "rails", "puma", "sqlite3")
	a := startNode(t).project("counter", nil)
	a.shell("ruby", "-e", `require "rails/cli"`, "new", ".", "--minimal", "--skip-bundle", "--skip-git", "--skip-sprockets")
	check.OK(t, os.Remove(filepath.Join(a.dir, "config", "master.key"))) // Git ignores the key, so a clone of the project lacks it.
	a.writeAll(tree{
		// These are the gems that Debian packages.
		"Gemfile":                                    "gem 'rails'\ngem 'puma'\ngem 'sqlite3'\n",
		"config/routes.rb":                           `Rails.application.routes.draw { post "/", to: "visits#create" }`,
		"app/controllers/visits_controller.rb":       visitsController,
		"app/models/visit.rb":                        "class Visit < ApplicationRecord; end\n",
		"db/migrate/20200101000000_create_visits.rb": visitsMigration,
	})
	a.initAndDeploy("Rails")
	a.assertCountsOn()
	a.order("sleep")
	a.visit("/robots.txt")
	a.node.assertNothingRuns()
}
