# A shop on Rails.
require "rails"
%w[active_record action_controller action_view action_mailer active_job].each { |part| require "#{part}/railtie" }

ENV["DATABASE_URL"] = "sqlite3:#{ENV["DATA_DIR"]}/shop.db"

class Shop < Rails::Application
  config.load_defaults 6.1
  config.root = __dir__
  config.eager_load = true
  config.cache_classes = true
  config.secret_key_base = "only for a benchmark"
  config.logger = Logger.new($stdout)
  config.cache_store = :memory_store
  routes.append do
    root "products#index"
    get "report", to: "products#report"
  end
end
Shop.initialize!

class Product < ActiveRecord::Base
  self.primary_key = :id
end

Product.connection.execute(<<~SQL)
  CREATE TABLE IF NOT EXISTS products AS
  WITH RECURSIVE n(id) AS (SELECT 1 UNION ALL SELECT id + 1 FROM n WHERE id < 200)
  SELECT id, 'Product ' || id AS name, id * 7 % 100 AS price FROM n
SQL

class ProductsController < ActionController::Base
  prepend_view_path __dir__

  def index
    @products = Product.order(:id).limit(20)
    render template: "index"
  end

  def report
    render json: { title: "Product 20", prices: Product.group(:price).count }
  end
end

run Shop
