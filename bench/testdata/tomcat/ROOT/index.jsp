<%@ include file="database.jspf" %>
<!doctype html><title>Shop</title>
<ul><% try (Connection database = connect();
        ResultSet row = database.createStatement().executeQuery("SELECT name, price FROM products ORDER BY id LIMIT 20")) {
    while (row.next()) { %><li><%= row.getString(1) %>: <%= String.format("%.2f", row.getDouble(2)) %></li><% }
} %></ul>
